"""A channel as large as conda-forge, with whole and sharded indexes (CEP 16).

It holds what can be reached of conda-forge, and aliases of those packages until it has the real
number of records. No solve asks for an alias, so every answer is conda-forge's own.
"""

import hashlib
import json
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import msgpack
import requests
import zstandard

from envbuild.config.channels import usual_url
from envbuild.util.files import replacing, write_file

# The least number of records, and of names in the shard index.
SIZES = {"linux-64": (700_000, 20_000), "noarch": (270_000, 20_000)}
TABLES = ("packages", "packages.conda")
Records = dict[str, dict[str, Any]]


def build_channel(folder: Path) -> None:
    """Make the indexes that `folder` lacks. Archives are fetched when they are first served."""
    for subdir, (records, names) in SIZES.items():
        if not (folder / subdir / "repodata.json.zst").exists():
            response = requests.get(
                f"{usual_url('conda-forge')}/{subdir}/repodata.json", timeout=600
            )
            response.raise_for_status()
            upstream = response.json()
            tables = {table: upstream.get(table, {}) for table in TABLES}
            _write_shards(folder / subdir, tables, names)
            _write_whole(folder / subdir, tables, records)


def _write_shards(folder: Path, tables: dict[str, Records], listed: int) -> None:
    by_name: dict[str, dict[str, Any]] = {}
    for table, records in tables.items():
        for file, record in records.items():
            shard = by_name.setdefault(record["name"], {t: {} for t in TABLES} | {"removed": []})
            shard[table][file] = {
                key: bytes.fromhex(value) if value and key in ("md5", "sha256") else value
                for key, value in record.items()
            }
    hashes = {name: _write_shard(folder, shard) for name, shard in by_name.items()}
    aliases = (_alias(name, number) for number in count(1) for name in by_name)
    while len(hashes) < listed:  # These are only listed, since nothing reads them.
        alias = next(aliases)
        hashes[alias] = hashlib.sha256(alias.encode()).digest()
    info = {"subdir": folder.name, "base_url": "", "shards_base_url": "shards/"}
    index = msgpack.packb({"version": 1, "info": info, "shards": hashes})
    write_file(folder / "repodata_shards.msgpack.zst", zstandard.compress(index))


def _write_shard(folder: Path, shard: dict[str, Any]) -> bytes:
    packed = zstandard.compress(msgpack.packb(shard))
    digest = hashlib.sha256(packed)
    write_file(folder / "shards" / f"{digest.hexdigest()}.msgpack.zst", packed)
    return digest.digest()


def _write_whole(folder: Path, tables: dict[str, Records], records: int) -> None:
    aliases = -(-records // sum(map(len, tables.values()))) - 1
    with (folder / "repodata.json").open("w") as file:
        file.write(f'{{"info":{{"subdir":"{folder.name}"}}')
        for table, real in tables.items():
            file.write(f',"{table}":{{')
            for position, entry in enumerate(_entries(real, aliases)):
                file.write("," * bool(position) + entry)
            file.write("}")
        file.write(',"removed":[],"repodata_version":1}')
    with (
        replacing(folder / "repodata.json.zst") as scratch,
        (folder / "repodata.json").open("rb") as plain,
        scratch.open("wb") as packed,
    ):
        zstandard.ZstdCompressor().copy_stream(plain, packed)


def _entries(real: Records, aliases: int) -> Iterator[str]:
    """The members of one table as text, in the order of their file names."""
    texts = {file: json.dumps(record, separators=(",", ":")) for file, record in real.items()}
    files = [(file, file, 0) for file in real]
    for number in range(1, aliases + 1):
        for file, record in real.items():
            name = record["name"]
            files.append((_alias(name, number) + file[len(name) :], file, number))
    for key, file, number in sorted(files):
        name = real[file]["name"]
        text = texts[file].replace(f'"name":"{name}"', f'"name":"{_alias(name, number)}"')
        yield f'"{key}":{text}'


def _alias(name: str, number: int) -> str:
    return f"{name}.alias{number}" if number else name
