"""What `-o` of export, image and mirror refuses to replace, and which disk it blames."""

import os
import subprocess

import pytest

import envbuild
from tests.support.tools import missing, require

COMMANDS = {
    "export": ["--format", "environment"],
    "image": ["--format", "tar"],
    "context": ["--format", "containerfile"],
    "mirror": [],
}


def write(workspace, kind, output):
    options = {"format": COMMANDS[kind][1]} if COMMANDS[kind] else {}
    return getattr(workspace, kind.replace("context", "image"))("demo", output=output, **options)


@pytest.fixture
def workspace(sandbox):
    sandbox.channel.add("alpha", files={"share/alpha": "x" * 300_000})
    sandbox.recipe(dependencies=["alpha"])
    options = {"channels": sandbox.channels_file, "cache": sandbox.cache}
    workspace = envbuild.Workspace(sandbox.workspace, **options)
    workspace.lock("demo")
    return workspace


def test_the_workspaces_own_files_are_never_replaced(sandbox, workspace):
    sandbox.recipe("other", dependencies=["alpha"])
    workspace.lock("other")
    (sandbox.workspace / "recipes/linked.yaml").symlink_to(sandbox.write("../shared.txt", "{}"))
    (sandbox.workspace / "link.txt").symlink_to("recipes/demo.yaml")
    outputs = [sandbox.workspace / name for name in ("recipes/demo.yaml", "link.txt")]
    outputs += [sandbox.targets(), sandbox.channels_file, sandbox.path / "shared.txt"]
    outputs += [sandbox.lock_directory("other") / "conda-lock.yml"]
    outputs += [sandbox.lock_directory() / "activate.sh"]
    for output in outputs:
        before = output.read_bytes()
        for kind in ("export", "image"):
            with pytest.raises(envbuild.BadInput, match=r"workspace keeps|part of the lock"):
                write(workspace, kind, output)
        assert output.read_bytes() == before
    for ordinary in (sandbox.write("environment.yml", "old"), sandbox.lock_directory() / "sbom"):
        write(workspace, "export", ordinary)
        assert "alpha=1.0" in ordinary.read_text()


def test_a_file_that_a_recipe_includes_is_never_replaced(sandbox, workspace):
    texts = {"recipes/a.txt": "-c '../pins/b c.txt'\n", "pins/b c.txt": "--requirement=d.txt # x\n"}
    texts["pins/d.txt"] = "-r../recipes/a.txt\n"
    outputs = [sandbox.write(name, text) for name, text in texts.items()]
    sandbox.recipe("other", pip=["-r a.txt"])
    for output in outputs:
        with pytest.raises(envbuild.BadInput, match="included by a recipe"):
            write(workspace, "export", output)
    write(workspace, "export", sandbox.write("pins/unused.txt", "old"))


def test_nothing_is_written_inside_an_environment(sandbox, workspace):
    workspace.create("demo")
    generation = sandbox.current()
    before = sorted(generation.rglob("*"))
    for kind in COMMANDS:
        for output in (generation.with_name("current") / "new/out", generation / "activate.sh"):
            with pytest.raises(envbuild.BadInput, match="inside the environment"):
                write(workspace, kind, output)
    assert sorted(generation.rglob("*")) == before


@pytest.mark.parametrize("kind", ["mirror", "image", "context"])
def test_a_full_disk_is_named_and_the_cache_is_not_blamed(sandbox, workspace, kind):
    if subprocess.run([require("unshare"), "-rm", "true"]).returncode:
        missing("user namespaces")
    (disk := sandbox.path / "small disk").mkdir()
    fill = 'mount -t tmpfs -o size=64k none "$0"; head -c 65536 /dev/zero > "$0/full"; exec "$@"'
    command = sandbox.command(kind.replace("context", "image"), "demo", *COMMANDS[kind])
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", fill, disk, *command, "-o", disk / "out"],
        cwd=sandbox.workspace,
        env=sandbox.env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 5, done.stderr
    assert f"the disk that holds {disk}/out" in done.stderr
    assert not [word for word in ("gc", "CACHE", str(sandbox.cache)) if word in done.stderr.split()]


def test_a_mirror_names_the_cache_when_that_is_full(sandbox, workspace):
    if subprocess.run([require("unshare"), "-rm", "true"]).returncode:
        missing("user namespaces")
    sandbox.channel.add("large", files={"share/large": os.urandom(300_000)})
    sandbox.recipe("large", dependencies=["large"])
    workspace.lock("large")
    small = 'mount -t tmpfs -o size=64k none "$0"; exec "$@"'
    command = sandbox.command("mirror", "large", "-o", "out")
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", small, sandbox.cache, *command],
        cwd=sandbox.workspace,
        env=sandbox.env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 5, done.stderr
    assert f"No space left on device ({sandbox.cache}/" in done.stderr
