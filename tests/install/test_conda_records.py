"""`conda-meta` holds what CEP 32 asks for."""

import hashlib
import json
import re
import subprocess
import sys

import pytest

from tests.support.channel import site_packages
from tests.support.tools import require

PYTHON = "{}.{}".format(*sys.version_info)  # The stand-in compiles with this one.
COMPILED = f"{site_packages(PYTHON)}/__pycache__/alpha.{sys.implementation.cache_tag}.pyc"
PATCH = {"depends": [], "constrains": ["other <3"], "license": "BSD-3-Clause"}
KEYS = """arch build build_number channel constrains depends extracted_package_dir files fn license
    link md5 name noarch package_tarball_full_path paths_data platform requested_specs sha256 size
    subdir timestamp url version"""


@pytest.fixture
def archive(sandbox):
    sandbox.channel.add_python(f"{PYTHON}.0")
    sandbox.channel.add("pip", subdir="noarch", noarch="generic")
    files = {"site-packages/alpha.py": "x = 1", "site-packages/broken.py": "x ="}
    stated = {"subdir": "noarch", "noarch": "python", "constrains": ["other <2"]}
    archive = sandbox.channel.add("alpha", depends=["python"], files=files, **stated)
    sandbox.channel.records["noarch"][archive.name] |= PATCH
    sandbox.channel.publish("noarch")
    sandbox.recipe(python=PYTHON, dependencies=["alpha >=1"])
    return archive


def record_of(prefix):
    return json.loads((prefix / "conda-meta/alpha-1.0-0.json").read_text())


def test_a_record_has_the_channels_corrections_and_no_path_of_the_cache(sandbox, archive):
    sandbox.run("create", "demo")
    record = record_of(sandbox.current())
    assert record.keys() == set(KEYS.split())
    assert {key: record[key] for key in PATCH} == PATCH
    assert record["requested_specs"] == ["alpha >=1"]
    assert str(sandbox.cache) not in json.dumps(record)
    assert record["package_tarball_full_path"].endswith(f"/{archive.name}")
    entries = {entry["_path"]: entry for entry in record["paths_data"]["paths"]}
    assert list(entries) == record["files"] and len(entries) == 3
    assert entries.pop(COMPILED)["path_type"] == "pyc_file"
    for path, entry in entries.items():
        content = (sandbox.current() / path).read_bytes()
        assert entry["sha256_in_prefix"] == hashlib.sha256(content).hexdigest()


def test_a_foreign_install_lists_the_bytecode_that_finishing_makes(sandbox, archive):
    sandbox.targets(future={"arch": "x86_64", "glibc": "2.99"})
    sandbox.run("create", "demo", "--target", "future", "--foreign")
    subprocess.run([sandbox.current() / ".envbuild/finish.sh"], env=sandbox.env, check=True)
    assert COMPILED in record_of(sandbox.current())["files"]
    assert (sandbox.current() / COMPILED).exists()


def test_an_explicit_file_falls_back_on_the_archive(sandbox, archive):
    python = next(sandbox.channel.path.glob("linux-64/python-*"))
    sandbox.write("plain.txt", f"@EXPLICIT\n{python.as_uri()}\n{archive.as_uri()}\n")
    sandbox.run("create", "plain.txt")
    record, content = record_of(sandbox.current("plain")), archive.read_bytes()
    assert (record["depends"], record["constrains"]) == (["python"], ["other <2"])
    assert (record["md5"], record["size"]) == (hashlib.md5(content).hexdigest(), len(content))


def test_conda_reads_the_history_and_removes_the_bytecode(sandbox, archive):
    sandbox.run("create", "demo", "--prefix", prefix := sandbox.path / "own")
    history = (prefix / "conda-meta/history").read_text()
    assert re.match(r"==> [\d-]{10} [\d:]{8} <==\n# cmd: ", history)
    (sandbox.home / ".condarc").write_text(json.dumps({"channels": [f"{sandbox.server.url}/main"]}))

    def conda(*arguments):
        argv = [require("conda"), *arguments, "-p", prefix]
        return subprocess.check_output(argv, env=sandbox.env, text=True)

    assert "alpha-1.0" in conda("list", "--revisions")
    conda("remove", "-y", "--force", "--offline", "alpha")
    assert not (prefix / COMPILED).exists()
