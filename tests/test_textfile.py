"""However a file was compressed or encoded, its text is the same."""

import bz2
import gzip
import lzma

import pytest

from matchlog.errors import InputError
from matchlog.textfile import read_lines

TEXT = "möller,1\r\nmüller,2\n"
COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("compress", [bytes, *COMPRESSORS])
def test_the_content_decides_and_not_the_name(encoding, compress, tmp_path):
    (path := tmp_path / "jobs.gz").write_bytes(compress(TEXT.encode(encoding)))
    assert list(read_lines(path)) == ["möller,1", "müller,2"]


def test_bytes_that_are_not_utf8_stay_apart(tmp_path):
    (path := tmp_path / "jobs").write_bytes(TEXT.encode("latin-1"))
    assert list(read_lines(path)) == [r"m\xf6ller,1", r"m\xfcller,2"]
    assert next(read_lines(path, "surrogateescape")).encode(errors="surrogateescape") == b"m\xf6ller,1"


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_compressed_data_that_is_cut_or_damaged_is_refused(compress, tmp_path):
    data, path = compress(TEXT.encode() * 50), tmp_path / "jobs"
    for content, words in (data[:-12], "truncated"), (data[:-8] + b"\xff" * 8, "damaged"):
        path.write_bytes(content)
        with pytest.raises(InputError, match=words):
            list(read_lines(path))
