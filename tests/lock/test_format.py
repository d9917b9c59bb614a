import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envbuild.lock.model import Lock, Package
from envbuild.lock.stored import StoredLock
from envbuild.model.activation import ActivationSettings, OneApi
from envbuild.model.checks import Checks, Waiver
from envbuild.model.stack import Stack
from envbuild.model.target import Target
from envbuild.util.files import write_together

TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=12)
NAMES = st.sampled_from(["null", "yes", "123", "1e3"]) | st.from_regex(
    "[a-z_][a-z0-9_.-]{0,6}[a-z]", fullmatch=True
)
BASE = "https://${TOKEN}@example.invalid/c"


@st.composite
def packages(draw):
    name, version = (
        draw(NAMES),
        draw(st.from_regex(r"[0-9]{1,3}(\.[0-9]{1,2}){0,2}", fullmatch=True)),
    )
    return Package(
        name,
        version,
        "conda",
        f"{BASE}/linux-64/{name}-{version}-0.conda",
        draw(st.dictionaries(NAMES, TEXT, max_size=3)),
        sha256=draw(st.from_regex("[01e]{64}", fullmatch=True)),
        md5=draw(st.from_regex("[01e]{32}", fullmatch=True)),
        build="0",
        channel="main",
        size=draw(st.integers(0)),
        license=draw(TEXT),
        constrains=tuple(draw(st.lists(TEXT, max_size=2))),
    )


@given(st.lists(packages(), unique_by=lambda package: package.name, max_size=4), TEXT)
def test_a_lock_survives_the_round_trip(entries, text):
    stack = Stack(
        name="demo",
        target=Target(arch="x86_64", gpus=("7.0",), scratch=text),
        description=text,
        activation=ActivationSettings(oneapi=OneApi(("mkl",)), env=(("A", text),)),
        checks=Checks(commands=(text,), waive=(Waiver("files", text, text),)),
    )
    lock = Lock(stack=stack, packages=tuple(sorted(entries)), channels={"main": BASE})
    with tempfile.TemporaryDirectory() as folder:
        write_together(Path(folder, "lock"), StoredLock.of(lock).files)
        stored = StoredLock.read(Path(folder, "lock"))
        assert stored.is_intact
        assert stored.lock == lock
        assert StoredLock.of(stored.lock).files == StoredLock.of(lock).files


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("stack.json", '"format": 1', '"format": 2', "upgrade envbuild"),
        ("stack.json", '"name": "demo"', '"name": "../../outside"', "cannot be the name"),
        ("stack.json", '"variant": "', '"variant": "../', "cannot be the name"),
        ("stack.json", '"target"', '"tar get"', "damaged"),
        ("stack.json", "{", "<<<<<<< HEAD", "not valid JSON"),
        ("conda-lock.yml", "alpha-1.0-0.tar", "..%2F..%2Falpha-1.0-0.tar", "cannot be the name"),
        ("conda-lock.yml", "sha256: '", "sha256: '../", "hex digits"),
    ],
)
def test_a_damaged_lock_is_refused(sandbox, file, old, new, words):
    sandbox.channel.add("alpha")
    sandbox.recipe(dependencies=["alpha"])
    sandbox.run("lock", "demo")
    path = sandbox.lock_directory() / file
    path.write_text(path.read_text().replace(old, new, 1))
    said = sandbox.run("create", path.parent, code=2).stderr
    assert words in said
    assert file in said
    assert not (sandbox.workspace / "envs").exists()


def test_other_files_in_a_lock_directory_are_kept(sandbox):
    sandbox.channel.add("alpha")
    sandbox.recipe(dependencies=["alpha"])
    sandbox.run("lock", "demo")
    (sandbox.lock_directory() / "NOTES").write_text("ours")
    sandbox.recipe(dependencies=["alpha"], description="new")
    sandbox.run("lock", "demo")
    assert (sandbox.lock_directory() / "NOTES").read_text() == "ours"
    assert (
        json.loads((sandbox.lock_directory() / "stack.json").read_text())["stack"]["description"]
        == "new"
    )
