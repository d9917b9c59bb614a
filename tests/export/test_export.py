import json
import subprocess

import pytest
import yaml
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from tests.support.channel import Channel
from tests.support.stacks import keep_secret, publish_stack
from tests.support.tools import require


def exported(sandbox, format, *arguments):
    return sandbox.run("export", "demo", "--format", format, *arguments).stdout


def installed(prefix):
    return {file.name.split("-")[0] for file in (prefix / "conda-meta").glob("*.json")}


@pytest.fixture
def locked(sandbox):
    publish_stack(sandbox)
    sandbox.run("lock", "demo", "--portable")
    return sandbox


def test_conda_installs_the_explicit_file(locked):
    done = locked.run("export", "demo", "--format", "explicit", "-o", "demo.txt")
    assert "helper, trainer" in done.stderr
    lines = (locked.workspace / "demo.txt").read_text().splitlines()
    urls = [line for line in lines if line.startswith("http")]
    names = [url.rpartition("/")[2].split("-")[0] for url in urls]
    assert names.index("alpha") > max(names.index("beta"), names.index("python"))
    assert urls[names.index("alpha")].endswith("#" + locked.locked()["alpha"]["hash"]["md5"])
    prefix = locked.path / "made"
    command = [require("conda"), "create", "-qy", "-p", prefix, "--file", "demo.txt"]
    command += ["--override-channels", "-c", f"{locked.server.url}/main"]
    env = locked.env | {"CONDA_PKGS_DIRS": str(locked.path / "pkgs"), "CONDA_NO_PLUGINS": "true"}
    subprocess.run([*command, "--solver=classic"], cwd=locked.workspace, env=env, check=True)
    assert installed(prefix) == {"alpha", "beta", "pip", "python"}


@pytest.mark.parametrize("format", ["environment", "conda-lock"])
def test_micromamba_installs_the_locked_versions(sandbox, format):
    publish_stack(sandbox, pip=[])
    sandbox.run("lock", "demo", "--portable")
    sandbox.channel.add("alpha", "2.0")
    name = "demo-lock.yml" if format == "conda-lock" else "environment.yml"
    exported(sandbox, format, "-o", name)
    command = [require("micromamba"), "create", "-qy", "-p", sandbox.path / "made", "-f", name]
    command += ["--override-channels", "-c", f"{sandbox.server.url}/main"]
    subprocess.run(command, cwd=sandbox.workspace, env=sandbox.env, check=True)
    assert (sandbox.path / "made/conda-meta/alpha-1.0-0.json").exists()


def test_environment_pins_pip_packages_and_names_their_index(locked):
    document = yaml.safe_load(exported(locked, "environment"))
    assert document["channels"] == [f"{locked.server.url}/main", "nodefaults"]
    index = f"--index-url {locked.server.url}/pypi/simple"
    assert document["dependencies"][-1] == {"pip": [index, "helper==2.0", "trainer==3.0"]}


def test_environment_keeps_the_address_of_a_wheel_from_elsewhere(sandbox):
    url = f"{sandbox.server.url}/pypi/files/helper-2.0-py3-none-any.whl"
    publish_stack(sandbox, pip=[f"helper @ {url}"])
    sandbox.run("lock", "demo")
    (line,) = yaml.safe_load(exported(sandbox, "environment"))["dependencies"][-1]["pip"]
    assert line == f"helper @ {url}#sha256={sandbox.locked()['helper']['hash']['sha256']}"


def test_environment_keeps_the_address_of_what_the_recipe_builds(sandbox):
    sandbox.index.add_sdist("built", "4.0")
    publish_stack(sandbox, pip=["built"], build={"built": {"env": {"WITH_MPI": "1"}}})
    sandbox.run("lock", "demo")
    (line,) = yaml.safe_load(exported(sandbox, "environment"))["dependencies"][-1]["pip"]
    assert line.startswith(f"built @ {sandbox.locked()['built']['url']}#")


def test_conda_lock_export_of_a_portable_lock_has_real_urls(locked):
    assert all(entry["url"].startswith("${") for entry in locked.locked().values())
    entries = yaml.safe_load(exported(locked, "conda-lock"))["package"]
    assert len(entries) == 6
    assert all(entry["url"].startswith(locked.server.url) for entry in entries)


def test_sbom_is_valid_cyclonedx_and_holds_the_graph(locked):
    text = exported(locked, "cyclonedx")
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    assert text == exported(locked, "cyclonedx")
    bom = json.loads(text)
    parts = {component["name"]: component for component in bom["components"]}
    assert parts["alpha"]["purl"] == (
        "pkg:conda/alpha@1.0?build=0&channel=main&subdir=linux-64&type=conda"
    )
    assert parts["trainer"]["purl"].startswith("pkg:pypi/trainer@3.0")
    for name, entry in locked.locked().items():
        assert {"alg": "SHA-256", "content": entry["hash"]["sha256"]} in parts[name]["hashes"]
    assert parts["alpha"]["licenses"] == [{"license": {"id": "MIT"}}]
    assert parts["beta"]["licenses"] == [{"license": {"name": "Site licence, v2"}}]
    names = {component["bom-ref"]: name for name, component in parts.items()}
    graph = {
        names.get(edge["ref"]): {names[ref] for ref in edge.get("dependsOn", [])}
        for edge in bom["dependencies"]
    }
    assert graph["alpha"] == {"beta", "python"}
    assert graph["trainer"] == {"helper"}
    assert {"alpha", "trainer"} <= graph[None]
    assert not {"beta", "helper"} & graph[None]


def test_no_format_holds_the_secret(sandbox):
    publish_stack(sandbox)
    secret = keep_secret(sandbox).decode()
    sandbox.run("lock", "demo", "--portable")
    for format in ("explicit", "environment", "conda-lock", "cyclonedx"):
        text = exported(sandbox, format)
        assert "127.0.0.1" in text
        assert secret not in text


def test_export_never_replaces_the_lock_or_a_directory(locked):
    lock_file = locked.lock_directory() / "conda-lock.yml"
    before = lock_file.read_text()
    for output, cause in ((lock_file, "part of the lock"), (locked.home, "is a directory")):
        done = locked.run("export", "demo", "--format", "conda-lock", "-o", output, code=2)
        assert cause in done.stderr
    assert lock_file.read_text() == before


def test_a_link_as_output_is_written_through_and_a_stream_is_left(locked):
    file, link = locked.write("public/real.txt", "old"), locked.workspace / "link.txt"
    link.symlink_to(file)
    exported(locked, "explicit", "-o", link)
    assert link.is_symlink()
    assert file.read_text() == exported(locked, "explicit", "-o", "-")
    stream, log = locked.workspace / "stream", locked.write("log", "earlier")
    stream.symlink_to("/proc/self/fd/0")
    with log.open() as redirected:
        locked.run("export", "demo", "--format", "explicit", "-o", stream, code=2, stdin=redirected)
    assert (stream.is_symlink(), log.read_text()) == (True, "earlier")


def test_environment_keeps_the_channel_that_a_spec_names(sandbox):
    sandbox.channel.add("alpha", files={"origin": "main"})
    Channel(sandbox.served / "nvidia").add("alpha", files={"origin": "nvidia"})
    sandbox.recipe(dependencies=["nvidia::alpha"])
    sandbox.run("lock", "demo")
    exported(sandbox, "environment", "-o", "environment.yml")
    command = [require("micromamba"), "create", "-qy", "--no-rc", "-p", sandbox.path / "made"]
    command += ["-f", "environment.yml"]
    subprocess.run(command, cwd=sandbox.workspace, env=sandbox.env, check=True)
    assert (sandbox.path / "made/origin").read_text() == "nvidia"
