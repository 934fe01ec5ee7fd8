import hashlib
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from coqui_stt_training.base.errors import DataError, SttError
from coqui_stt_training.importers import archives
from coqui_stt_training.importers.archives import unpack
from coqui_stt_training.util.downloader import maybe_download
from tests.importers.helpers import as_tar, as_zip, lay_out, snapshot

CONTENT = bytes(range(100))


@pytest.fixture
def fetch(server, tmp_path):
    server.files["/a"] = CONTENT
    return lambda name="a", **more: maybe_download(
        "a", tmp_path / "new", f"{server.url}/{name}", **more
    )


def interrupt(server, fetch):
    server.faults = [("cut", 30), ("cut", 0)]
    with pytest.raises(SttError, match=r"70 bytes early.*again to resume"):
        fetch()


def test_a_file_is_fetched_once_however_many_ask(server, fetch, tmp_path):
    with ThreadPoolExecutor(3) as pool:
        paths = set(pool.map(fetch, "aaa"))
    assert paths == {fetch()} == {str(tmp_path / "new/a")}
    assert snapshot(tmp_path) == {"new/a": CONTENT}
    assert len(server.ranges) == 1


def test_a_broken_transfer_goes_on_while_it_makes_progress(server, fetch, tmp_path):
    server.faults = [503, ("cut", 10), ("cut", 20), ("cut", 5)]
    fetch(sha256=hashlib.sha256(CONTENT).hexdigest().upper())
    assert server.ranges == [None, None, "bytes=10-", "bytes=30-", "bytes=35-"]
    assert snapshot(tmp_path) == {"new/a": CONTENT}


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_the_next_run_resumes(server, fetch, tmp_path, takes_ranges):
    interrupt(server, fetch)
    assert not (tmp_path / "new/a").exists()
    server.takes_ranges = takes_ranges
    fetch()
    assert server.ranges[-1] == "bytes=30-"
    assert snapshot(tmp_path) == {"new/a": CONTENT}


@pytest.mark.parametrize("checks_version", [True, False])
@pytest.mark.parametrize("newer", [CONTENT[::-1], b"short"])
def test_two_versions_are_never_joined(server, fetch, tmp_path, checks_version, newer):
    interrupt(server, fetch)
    server.files["/a"], server.checks_version = newer, checks_version
    fetch()
    assert snapshot(tmp_path) == {"new/a": newer}


def test_a_server_that_hangs_up_is_explained_plainly(server, fetch):
    server.faults = ["hang up"] * 2
    with pytest.raises(SttError, match=r"failed: Remote end closed connection without response\."):
        fetch()


def test_another_address_starts_afresh(server, fetch):
    interrupt(server, fetch)
    server.files["/b"] = CONTENT
    fetch("b")
    assert server.ranges[-1] is None


def test_failures_leave_no_file(server, fetch, tmp_path):
    with pytest.raises(SttError, match=r"404.*Check the address"):
        fetch("absent")
    assert len(server.ranges) == 1
    with pytest.raises(SttError, match="SHA-256"):
        fetch(sha256="0" * 64)
    with pytest.raises(SttError, match="http or https"):
        maybe_download("a", tmp_path / "new", (tmp_path / "local").as_uri())
    assert not list(tmp_path.glob("new/a*"))


@pytest.mark.parametrize("pack", [as_tar, as_zip])
@pytest.mark.parametrize("name", ["../out", "a/../../out", "..\\out", "C:/out", "{top}/out"])
def test_an_archive_cannot_write_outside_its_folder(tmp_path, pack, name):
    lay_out(tmp_path, {"x": pack({"fine": "1", name.format(top=tmp_path): "2"})})
    with pytest.raises(DataError, match="outside its folder"):
        unpack(tmp_path / "x", tmp_path / "in")
    assert list(snapshot(tmp_path)) == ["x"]


def test_links_are_not_made_or_followed(tmp_path, capsys):
    links = {"up": (tarfile.SYMTYPE, ".."), "hard": (tarfile.LNKTYPE, "../x")}
    lay_out(tmp_path, {"x": as_tar(links | {"up/out": "1", "./hard": "2"})})
    unpack(tmp_path / "x", tmp_path / "in")
    assert snapshot(tmp_path / "in") == {"up/out": b"1", "hard": b"2"}
    assert not (tmp_path / "out").exists()
    assert "links and devices in x: 2" in capsys.readouterr().out


def test_damage_is_named_and_nothing_appears(tmp_path):
    files = {"a": CONTENT * 9, "b": CONTENT}
    whole, plain = as_tar(files), as_tar(files, "")
    wrong_checksum = whole[:-8] + bytes(4) + whole[-4:]
    bad_header = plain[:1536] + b"!" * 200 + plain[1736:]
    for damaged in (b"<html>", whole[:-30], wrong_checksum, bad_header, as_zip(files)[:-30]):
        lay_out(tmp_path, {"x": damaged})
        with pytest.raises(DataError, match="x is damaged"):
            unpack(tmp_path / "x", tmp_path / "in")
        assert list(snapshot(tmp_path)) == ["x"]


def test_unpacking_resumes_and_replaces_nothing(tmp_path, monkeypatch):
    packed = as_tar({"top/a": "new", "top/b": "1", "top/c": "2"}, "bz2")
    lay_out(tmp_path, {"x": packed, "in/top/a": "mine"})
    copy, names = archives._copy, []

    def stop_once_at_c(content, target):
        names.append(target.name)
        if names == ["a", "b", "c"]:
            raise KeyboardInterrupt
        copy(content, target)

    monkeypatch.setattr(archives, "_copy", stop_once_at_c)
    with pytest.raises(KeyboardInterrupt):
        unpack(tmp_path / "x", tmp_path / "in")
    assert snapshot(tmp_path / "in/top") == {"a": b"mine"}
    unpack(tmp_path / "x", tmp_path / "in")
    assert names == ["a", "b", "c", "c"]
    assert snapshot(tmp_path / "in") == {"top/a": b"mine", "top/b": b"1", "top/c": b"2"}
