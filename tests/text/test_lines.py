import bz2
import gzip
import io
import zipfile

import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from coqui_stt_training.base.errors import DataError
from coqui_stt_training.text.lines import read_lines

LINES = ["café au lait", "", " 日本語 👩‍🔧", "a\u2028b\x85c\x0bd"]
ENCODINGS = [("", "utf-8"), *(("\ufeff", name) for name in ("utf-8", "utf-16-le", "utf-16-be"))]


def zip_of(*names):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, "x")
    return content.getvalue()


def audio_as(kind):
    soundfile.write(content := io.BytesIO(), [0.0] * 800, 16000, format=kind)
    return content.getvalue()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("lines") / "text.txt"

    def read(content, **options):
        path.write_bytes(content)
        return list(read_lines(path, **options))

    return read


@pytest.mark.parametrize(("mark", "encoding"), ENCODINGS)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_encodings_and_line_ends_read_alike(read, mark, encoding, end, pack):
    assert read(pack((mark + end.join(LINES)).encode(encoding))) == LINES


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_characters_and_line_ends_survive_the_edges_of_reads(read, encoding):
    lines = ["𝄞é" + "a" * (number % 2) for number in range(80_000)] + ["é" * 300_000]
    assert read("\r\n".join(lines).encode(encoding)) == lines


def test_marks_of_joined_files_are_dropped(read):
    assert read("a\n".encode("utf-8-sig") + "b\n".encode("utf-8-sig")) == ["a", "b"]


def test_legacy_encoding_is_named_with_its_line(read):
    with pytest.raises(DataError, match=r"text.txt:5001: byte 0xE9 .*'caf'.*Windows-1252"):
        read(b"plain\n" * 5000 + "café\n".encode("cp1252"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"PAR1\x15\x04\x15\x10\x15\x14L\x15\x02\x15\0\x12\0\0", "it is a Parquet file"),
        (zip_of("[Content_Types].xml", "xl/workbook.xml"), "it is an Excel"),
        (zip_of("[Content_Types].xml", "word/document.xml"), "it is a document"),
        (zip_of("pixl/train.csv"), "it is a zip archive"),
        (bz2.compress(b"line"), "it is compressed"),
        *((audio_as(kind), "it is audio") for kind in ("WAV", "FLAC", "OGG", "MP3", "AIFF")),
        *(("line\n".encode(name), "NUL bytes") for name in ("utf-16-le", "utf-16-be", "utf-32")),
        (gzip.compress(b"line\n" * 100, mtime=0)[:-12], "gzip data is damaged"),
        ("line\n".encode("utf-16")[:-1], "UTF-16 text is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_content_is_refused_by_name(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_line_limit_is_exact(read):
    assert read(b"12345\n12345", max_characters=5) == ["12345", "12345"]
    with pytest.raises(DataError, match=r":2: the line is longer than the limit of 5"):
        read(b"1\n123456\n", max_characters=5)


@pytest.mark.parametrize("name", ["absent.txt", "."])
def test_unreadable_path(tmp_path, name):
    with pytest.raises(DataError, match="cannot be read"):
        list(read_lines(tmp_path / name))


@given(content=st.binary(max_size=60))
def test_any_bytes_give_real_text_or_a_message(read, content):
    try:
        lines = read(content)
    except DataError as error:
        assert "text.txt" in str(error)
    else:
        assert not {*b"\r\n"} & {*"".join(lines).encode()}
