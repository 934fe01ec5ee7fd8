import http.server
import re
import threading

import pytest
from requests.adapters import HTTPAdapter

from coqui_stt_training.base import download


@pytest.fixture(autouse=True)
def _only_the_local_server(monkeypatch):
    """A test that fails to find its corpus must not go on to download the real one."""
    send = HTTPAdapter.send

    def send_locally(adapter, request, **options):
        assert request.url.startswith("http://127.0.0.1:"), request.url
        return send(adapter, request, **options | {"proxies": {}})

    monkeypatch.setattr(HTTPAdapter, "send", send_locally)
    monkeypatch.setattr(download, "_PAUSES_SECONDS", (0,))


class _Handler(http.server.BaseHTTPRequestHandler):
    """Each of `server.faults` spoils one answer: a status, "hang up" or ("cut", bytes sent)."""

    def do_GET(self):
        server = self.server
        server.ranges.append(self.headers["Range"])
        fault = server.faults.pop(0) if server.faults else None
        if fault == "hang up":
            return None
        if isinstance(fault, int) or self.path not in server.files:
            return self.send_error(fault or 404)
        content = server.files[self.path]
        tag = f'"{hash(content)}"'
        wanted = re.fullmatch(r"bytes=(\d+)-", self.headers["Range"] or "")
        is_current = not server.checks_version or self.headers["If-Range"] == tag
        start = int(wanted[1]) if wanted and server.takes_ranges and is_current else 0
        if start >= len(content):
            return self.send_error(416)
        self.send_response(206 if start else 200)
        self.send_header("ETag", tag)
        self.send_header("Content-Length", str(len(content) - start))
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.end_headers()
        return self.wfile.write(content[start:][: fault and fault[1]])

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with http.server.HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.files, server.faults, server.ranges = {}, [], []
        server.takes_ranges = server.checks_version = True
        server.url = f"http://127.0.0.1:{server.server_port}"
        (thread := threading.Thread(target=server.serve_forever, args=[0.01])).start()
        yield server
        server.shutdown()
        thread.join()
