"""A damaged file in `conda-meta` is named, and the rest of the environment is still checked."""

import json
import os

import pytest

from envbuild.errors import BadInput
from envbuild.prefix import Prefix

RECORD = "conda-meta/alpha-1.0-0.json"
CHANGES = [
    {"paths_data": 5},
    {"paths_data": {"paths": 5}},
    {"paths_data": {"paths": [5]}},
    {"paths_data": {"paths": [{}]}},
    {"paths_data": {"paths": [{"_path": "a\0b"}]}},
    {"paths_data": {"paths": [{"_path": "a", "sha256": []}]}},
    {"files": "share/a"},
    {"files": [None], "paths_data": None},
    {"name": ["alpha"]},
    {"name": None},
    {"version": 1},
    {"subdir": 5},
    {"python_site_packages_path": 5},
]


def damage(file, how):
    if isinstance(how, dict):
        file.write_text(json.dumps(json.loads(file.read_text()) | how))
    elif isinstance(how, bytes):
        file.write_bytes(how)
    else:
        file.unlink()
        how(file)


@pytest.mark.parametrize("is_plain", [False, True])
@pytest.mark.parametrize(
    "how", [*CHANGES, b"", b"[]", b"\xff{", os.mkfifo, os.mkdir], ids=lambda how: ascii(how)[:50]
)
def test_it_fails_by_name_and_other_damage_is_found(env, how, is_plain):
    env.is_plain = is_plain
    env.add("alpha", {"share/a": "a"})
    env.add("beta", {"share/b": "b"})
    env.write("share/b", "changed")
    damage(env.path / RECORD, how)
    assert {r.path for r in env.check() if r.status == "failed"} == {RECORD, "share/b"}
    with pytest.raises(BadInput, match=RECORD):
        Prefix(env.path).conda_records()
