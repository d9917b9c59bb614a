"""Sharded indexes (CEP 16) for a test channel, written with the msgpack library."""

import hashlib
import json
from collections import defaultdict

import msgpack
import zstandard


def write_shards(channel, **info):
    """Shard each directory's repodata.json. Returns each shard's path, by name."""
    paths = {}
    for index in channel.path.glob("*/repodata.json"):
        hashes = {}
        folder = (index.parent / info.get("shards_base_url", "shards")).resolve()
        folder.mkdir(exist_ok=True)
        for name, shard in _by_name(json.loads(index.read_text())).items():
            data = zstandard.compress(msgpack.packb(shard))
            hashes[name] = hashlib.sha256(data).digest()
            paths[name] = folder / f"{hashes[name].hex()}.msgpack.zst"
            paths[name].write_bytes(data)
        stated = {"subdir": index.parent.name, "base_url": "", "shards_base_url": "./shards/"}
        document = {"version": 1, "info": stated | info, "shards": hashes}
        index.with_name("repodata_shards.msgpack.zst").write_bytes(
            zstandard.compress(msgpack.packb(document))
        )
    return paths


def _by_name(index):
    shards = defaultdict(lambda: {"packages": {}, "packages.conda": {}, "removed": []})
    for table in ("packages", "packages.conda"):
        for file, record in index[table].items():
            hashes = {key: bytes.fromhex(record[key]) for key in ("md5", "sha256")}
            shards[record["name"]][table][file] = record | hashes
    for file in index.get("removed", []):
        shards[file.rsplit("-", 2)[0]]["removed"].append(file)
    return shards
