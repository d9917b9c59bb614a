"""Reading a conda package's own record without unpacking it."""

import json
import tarfile
import zipfile
from pathlib import Path
from typing import Any

from envbuild.errors import BadInput


def index_json(archive: Path) -> dict[str, Any]:
    import zstandard

    try:
        if not archive.name.endswith(".conda"):
            with tarfile.open(archive, "r:bz2") as tar:
                return _find_index(tar)
        with zipfile.ZipFile(archive) as parts:
            (name,) = (name for name in parts.namelist() if name.startswith("info-"))
            stream = zstandard.ZstdDecompressor().stream_reader(parts.open(name))
            with stream, tarfile.open(fileobj=stream, mode="r|") as tar:
                return _find_index(tar)
    except (tarfile.TarError, zipfile.BadZipFile, zstandard.ZstdError, EOFError, ValueError) as why:
        raise BadInput(f"{archive.name} is not a conda package: {why}") from None


def _find_index(tar: tarfile.TarFile) -> dict[str, Any]:
    for member in tar:
        if member.name.removeprefix("./") == "info/index.json" and (
            file := tar.extractfile(member)
        ):
            return dict(json.load(file))
    raise ValueError("it has no info/index.json")
