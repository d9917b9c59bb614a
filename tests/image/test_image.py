"""Archives and build contexts. test_containers.py builds real images."""

import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from envbuild.errors import BadInput
from envbuild.image.tree import checked_runtime_prefix
from tests.support.channel import MTIME, script
from tests.support.stacks import git_project, keep_secret, publish_stack
from tests.support.tools import require

POST_LINK = {"bin/.gamma-post-link.sh": script('echo "$PREFIX" > "$PREFIX/linked"')}


def image(sandbox, format, output, *arguments, **options):
    return sandbox.json("image", "demo", "--format", format, "-o", output, *arguments, **options)


def contents(path):
    with tarfile.open(path) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar if member.isfile()}


@pytest.fixture
def locked(sandbox):
    publish_stack(sandbox)
    sandbox.run("lock", "demo")
    return sandbox


def test_an_unpacked_tar_works_and_its_script_takes_the_pending_steps(sandbox):
    sandbox.channel.add("gamma", files=POST_LINK)
    activation = {"env": {"GREETING": "it's $x"}}
    publish_stack(sandbox, dependencies=["alpha", "gamma"], activation=activation)
    sandbox.run("lock", "demo")
    final = sandbox.path / "final/demo"
    result = image(sandbox, "tar", "demo.tar.gz", "--runtime-prefix", final)
    assert [word for word in ("gamma", "pyc") if word not in str(result["pending"])] == []
    assert not final.exists()
    shutil.rmtree(sandbox.cache)
    sandbox.server.stop()

    with tarfile.open(sandbox.workspace / "demo.tar.gz") as tar:
        assert all(f"/{name}/".startswith(f"{final}/") for name in tar.getnames())
    subprocess.run(["tar", "-xf", sandbox.workspace / "demo.tar.gz", "-C", "/"], check=True)
    subprocess.run([final / ".envbuild/finish.sh"], env=sandbox.env, check=True)
    command = 'alpha; train; echo "$GREETING"'
    entry = [final / ".envbuild/entrypoint.sh", "sh", "-c", command]
    lines = subprocess.check_output(entry, env=sandbox.env, text=True).splitlines()
    assert lines == [f"alpha at {final}", "3.0", "it's $x"]
    assert (final / "linked").read_text() == f"{final}\n"
    sandbox.run("verify", final)


def test_an_image_holds_its_lock_and_sbom_and_no_secret_or_build_path(sandbox):
    publish_stack(sandbox)
    secret = keep_secret(sandbox)
    sandbox.run("lock", "demo")
    image(sandbox, "tar", "demo.tar")
    data = (sandbox.workspace / "demo.tar").read_bytes()
    assert secret not in data
    assert str(sandbox.path).encode() not in data
    files = contents(sandbox.workspace / "demo.tar")
    lock = (sandbox.lock_directory() / "conda-lock.yml").read_bytes()
    assert files["opt/envbuild/demo/.envbuild/conda-lock.yml"] == lock
    assert len(json.loads(files["opt/envbuild/demo/.envbuild/sbom.cdx.json"])["components"]) == 6
    with tarfile.open(sandbox.workspace / "demo.tar") as tar:
        assert {(member.uid, member.gid) for member in tar} == {(0, 0)}
        assert tar.getmember("opt/envbuild/demo/share/beta/version").mtime == MTIME
    assert not list((sandbox.cache / "images").iterdir())


@pytest.mark.parametrize("name", ["demo.tar.gz", "demo.tar.zst", "demo.squashfs"])
def test_the_same_lock_gives_the_same_bytes(locked, name):
    format = name.split(".")[1]
    if format == "squashfs":
        require("mksquashfs")
    image(locked, format, name)
    elsewhere = shutil.copytree(locked.lock_directory(), locked.path / "other lock")
    env = {"ENVBUILD_CACHE_DIR": str(locked.path / "a/deeper/cache"), "TZ": "Asia/Tokyo"}
    env |= {"USER": "another", "HOME": str(locked.path / "a")}
    again = locked.path / "again" / name
    locked.run("image", elsewhere, "--format", format, "-o", again, env=env, umask=0o077)
    assert again.read_bytes() == (locked.workspace / name).read_bytes()


def test_a_git_checkout_brings_no_cache_path_or_date(sandbox):
    publish_stack(sandbox, pip=[f"fromgit @ git+file://{git_project(sandbox)}"])
    sandbox.run("lock", "demo")
    image(sandbox, "tar", "first.tar")
    image(sandbox, "tar", "second.tar", env={"ENVBUILD_CACHE_DIR": str(sandbox.path / "other")})
    assert contents(sandbox.workspace / "first.tar") == contents(sandbox.workspace / "second.tar")


def test_the_image_of_a_portable_lock_names_no_host(sandbox):
    publish_stack(sandbox)
    sandbox.run("lock", "demo", "--portable")
    image(sandbox, "tar", "demo.tar")
    assert b"127.0.0.1" not in (sandbox.workspace / "demo.tar").read_bytes()


def test_squashfs_holds_what_the_tar_holds(locked):
    unpack = [require("unsquashfs"), "-q", "-d", locked.path / "root", "demo.squashfs"]
    image(locked, "squashfs", "demo.squashfs")
    image(locked, "tar", "demo.tar")
    subprocess.run(unpack, cwd=locked.workspace, check=True)
    files = contents(locked.workspace / "demo.tar")
    assert {name: (locked.path / "root" / name).read_bytes() for name in files} == files
    assert (locked.path / "root/opt/envbuild/demo/bin/python").is_symlink()
    assert (locked.path / "root").stat().st_mode & 0o777 == 0o755


def test_a_failed_check_writes_no_image(sandbox):
    x86_program = Path(shutil.which("true")).read_bytes()
    sandbox.channel.add("alpha", subdir="linux-ppc64le", files={"bin/alpha": x86_program})
    sandbox.recipe(dependencies=["alpha"])
    sandbox.run("lock", "demo", "--arch", "ppc64le")
    assert "bin/alpha" in str(image(sandbox, "tar", "demo.tar", "--arch", "ppc64le", code=1))
    assert not (sandbox.workspace / "demo.tar").exists()
    image(sandbox, "tar", "demo.tar", "--arch", "ppc64le", "--no-verify")


@pytest.mark.parametrize("format", ["containerfile", "apptainer"])
def test_a_context_is_rewritten_and_other_directories_are_refused(locked, format):
    for base in ("first", "second"):
        image(locked, format, "context", "--base", f"site/{base}:1")
    (definition,) = set((locked.workspace / "context").iterdir()) - {
        locked.workspace / "context/rootfs.tar"
    }
    assert "site/second:1" in definition.read_text()
    definition.write_bytes(definition.read_bytes().replace(b"\n", b"\r\n"))
    image(locked, format, "context")
    definition.write_text(edited := definition.read_text() + "RUN true\n")
    assert "was edited" in str(image(locked, format, "context", code=2))
    assert definition.read_text() == edited
    definition.write_text("my own\n")
    assert "new or empty" in str(image(locked, format, "context", code=2))
    assert definition.read_text() == "my own\n"


def test_a_context_from_before_checksums_is_replaced_unless_it_was_edited(locked):
    earlier = """\
        # Written by `envbuild image`, which replaces it.
        FROM --platform=linux/amd64 almalinux:8
        ADD rootfs.tar /
        RUN ["/opt/envbuild/demo/.envbuild/finish.sh"]
        LABEL org.opencontainers.image.title="demo" \\
              org.envbuild.version="0.2.0"
        # For runtimes that skip the entry point, which does the whole activation.
        ENV PATH=/opt/envbuild/demo/bin:$PATH
        ENTRYPOINT ["/opt/envbuild/demo/.envbuild/entrypoint.sh"]
        """
    locked.write("context/Containerfile", earlier + "RUN dnf install -y rdma-core\n")
    image(locked, "containerfile", "context", code=2)
    locked.write("context/Containerfile", earlier)
    image(locked, "containerfile", "context")


def test_options_that_do_not_fit_are_refused_before_any_download(locked):
    locked.server.requests.clear()
    for format, output, arguments, cause in [
        ("tar", "x", ["--build"], "--build"),
        ("tar", "recipes", [], "is a directory"),
        ("apptainer", "x.sif", [], "--build"),
        ("apptainer", "x", ["--base", "absent.sif"], "does not exist"),
        ("containerfile", "x", ["--base", "base\nRUN true"], "not the name of an image"),
        ("containerfile", "x", ["--tag", "demo"], "--tag"),
        ("containerfile", "x", ["--base", locked.write("base.sif", "")], "only Apptainer"),
        ("apptainer", "x", ["--layers"], "no layers"),
    ]:
        assert cause in str(image(locked, format, output, *arguments, code=2))
    no_tools = {"env": {"PATH": str(locked.home)}, "code": 3}
    assert "buildah or podman" in str(image(locked, "containerfile", "x", "--build", **no_tools))
    assert not locked.server.requests


@pytest.mark.parametrize("path", ["opt/x", "/", "//usr/", "/opt/../etc", "/a b", "/$x", "/a\n", ""])
def test_bad_runtime_prefixes_are_refused(path):
    with pytest.raises(BadInput):
        checked_runtime_prefix(path)


def test_a_lock_that_names_local_paths_gets_a_warning(sandbox):
    sandbox.index.add("local")
    publish_stack(sandbox, pip=[f"-f {sandbox.index.path}/files", "--no-index", "local"])
    for options, is_warned in (([], True), (["--portable"], False)):
        sandbox.run("lock", "demo", *options)
        warnings = image(sandbox, "tar", "demo.tar")["warnings"]
        assert ("paths of local" in str(warnings)) == is_warned
