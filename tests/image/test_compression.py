"""Compressed archives are the same on any number of cores, and any reader takes them."""

import io
import random
import subprocess
import tarfile
import zlib

import pytest
import zstandard

from envbuild.image import pack
from envbuild.image.parallel_gzip import gzip_writer
from envbuild.util.text import MIB


@pytest.mark.parametrize("size", [0, 1, MIB, 7 * MIB + 5])
def test_gzip_is_one_stream_of_all_that_was_written(size):
    data, packed = random.Random(size).randbytes(size // 2).ljust(size, b"x"), io.BytesIO()
    with gzip_writer(packed, 2) as writer:
        for start in range(0, size, 1_500_000):
            writer.write(data[start : start + 1_500_000])
    assert zlib.decompress(packed.getvalue(), wbits=31) == data  # It reads one member alone.
    assert subprocess.check_output(["gzip", "-d"], input=packed.getvalue()) == data


@pytest.mark.parametrize("name", ["a.tar.gz", "a.tar.zst"])
def test_the_number_of_cores_changes_no_byte(tmp_path, monkeypatch, name):
    text = random.Random(1).randbytes(100_000).hex() * 100
    written = set()
    for cores in (1, 5):
        monkeypatch.setattr(pack.host, "cores", lambda cores=cores: cores)
        pack.write_tar([pack.text_entry("file", text)], tmp_path / name, name)
        written.add((tmp_path / name).read_bytes())
    assert len(written) == 1
    opener = zstandard.open if name.endswith(".zst") else open
    with opener(tmp_path / name, "rb") as file, tarfile.open(fileobj=file, mode="r|*") as tar:
        assert tar.extractfile(tar.next()).read().decode() == text
