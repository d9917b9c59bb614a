"""`audit` passes nothing that it did not look at."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.audit.test_audit import record
from tests.support.channel import site_packages, wheel

BUNDLED = "beta/_vendor/alpha-1.0.dist-info"


@pytest.fixture
def box(sandbox):
    sandbox.channel.add_python()
    sandbox.write("osv/a.json", json.dumps(record("X-1", "alpha", "2.0")))
    return sandbox


def audit(box, *arguments, code=1, **options):
    return box.json("audit", *arguments, "--advisories", "osv", code=code, **options)


def publish(box, version, *options):
    box.index.add("alpha", version)
    box.recipe(pip=[f"alpha=={version}"])
    box.run("lock", "demo")
    return box.json("create", "demo", "--no-verify", *options)["prefix"]


def test_records_of_another_ecosystem_alone_are_refused(box):
    box.recipe(dependencies=["python"])
    box.run("lock", "demo")
    box.write("osv/a.json", json.dumps(record("X-1", "alpha", "2.0", "npm")))
    assert "PyPI ecosystem" in audit(box, code=2)["error"]["message"]


def test_what_cannot_be_read_is_named_and_the_rest_is_used(box):
    box.index.add("alpha")
    box.recipe(pip=["alpha"])
    box.run("lock", "demo")
    folder = box.workspace / "osv"
    with zipfile.ZipFile(folder / "all.zip", "w", zipfile.ZIP_LZMA) as archive:
        archive.writestr("bad.json", json.dumps(record("X-2", "alpha", "2.0")))
        archive.writestr("good.json", json.dumps(record("X-3", " alpha ", "2.0", "PyPI ")))
    data = bytearray((folder / "all.zip").read_bytes())
    data[47:60] = b"\xff" * 13
    (folder / "all.zip").write_bytes(data)
    (folder / "cut.zip").write_bytes(data[:80])
    os.mkfifo(folder / "pipe.json")
    os.mkfifo(folder / "pipe.zip")
    result = audit(box)
    assert [each["id"] for each in result["findings"]] == ["X-1", "X-3"]
    damaged = {os.path.relpath(each["file"], folder): each["reason"] for each in result["damaged"]}
    assert list(damaged) == ["all.zip/bad.json", "cut.zip", "pipe.json", "pipe.zip"]
    assert "named pipe" in damaged["pipe.json"]


def test_every_generation_in_service_is_audited(box):
    def holed():
        return {f["prefix"]: f["in_service"] for f in audit(box, "--published")["findings"]}

    old = publish(box, "1.0")
    box.run("hold", old)
    publish(box, "2.0")
    assert "held" in holed()[old]
    box.run("hold", old, "--release")
    assert audit(box, "--published", code=0)["stacks"] == 1
    staged = publish(box, "1.5", "--no-publish")
    argv = [sys.executable, "-c", "input()", f"{old}/bin/python"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE) as user:
        found = holed()
        user.communicate(b"\n")
    assert found.keys() == {old, staged}
    assert found[staged] == "it is staged" and f"process {user.pid}" in found[old]


def test_a_damaged_generation_does_not_pass(box):
    prefix = publish(box, "2.0")
    with open(f"{prefix}/.envbuild/stack.json", "w") as file:
        file.write("{")
    assert [each["file"] for each in audit(box, "--published", code=2)["damaged"]] == [prefix]


@pytest.mark.parametrize("manager", ["pip", "conda"])
def test_a_bundled_distribution_is_judged_from_the_lock_and_from_the_files(box, manager):
    if manager == "pip":
        box.index.add("beta", "5.0", files={"beta/__init__.py": "", f"{BUNDLED}/METADATA": ""})
        box.recipe(pip=["beta"])
    else:
        box.channel.add("beta", "5.0", ["python"], files={f"{site_packages()}/{BUNDLED}/a": ""})
        box.recipe(dependencies=["beta"])
    box.run("lock", "demo")
    shutil.rmtree(box.cache, ignore_errors=True)
    gaps = audit(box, "--offline", code=0)["not_covered"]
    assert ["not seen" in gap["reason"] for gap in gaps if gap["package"] == "beta"] == [True]
    (locked,) = audit(box, "demo")["findings"]
    box.run("create", "demo", "--no-verify")
    shutil.rmtree(box.cache)
    (installed,) = audit(box, "--published", "--offline")["findings"]
    for found in (locked, installed):
        assert (found["package"], found["version"]) == ("beta", "5.0")
        assert found["distribution"] == "alpha" and found["path"].endswith(BUNDLED)
        assert found["remedy"].endswith("--update beta")


def test_a_layer_is_judged_by_what_is_installed(box):
    box.recipe(dependencies=["python"])
    box.run("create", "demo", "--no-verify")
    box.index.add("alpha", "2.0")
    layer = box.home / "layer"
    box.run("extend", "demo", layer, "--pip", "alpha")
    assert audit(box, layer, code=0)["findings"] == []
    box.write("osv/a.json", json.dumps(record("X-1", "alpha", "3.0")))
    assert audit(box, layer)["findings"][0]["remedy"].endswith(f"{layer} --pip 'alpha>=3.0'")
    box.write("osv/a.json", json.dumps(record("X-1", "alpha", "2.0")))
    packages = layer / site_packages()
    shutil.rmtree(packages / "alpha-2.0.dist-info")
    name, data = wheel("alpha", "1.0")
    (box.path / name).write_bytes(data)
    shutil.unpack_archive(box.path / name, packages, "zip")
    (found,) = audit(box, layer)["findings"]
    assert (found["package"], found["version"]) == ("alpha", "1.0")
    assert found["remedy"] == "pip install 'alpha>=2.0'"
    box.write("osv/a.json", json.dumps(record("X-1", "alpha", "3.0")))
    assert [each["version"] for each in audit(box, layer)["findings"]] == ["1.0"]
