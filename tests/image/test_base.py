"""A base must fit the lock, and passes none of envbuild's own marks on."""

import json
import shutil
import subprocess

import pytest

from envbuild.errors import BadInput
from envbuild.image.base import parse_base
from tests.image.builders import build, buildah_base, call, described, sif_labels
from tests.support.channel import File
from tests.support.tools import require

pytestmark = pytest.mark.thorough


def lock(sandbox, *options, name="demo", files=None, **keys):
    for subdir in ("linux-64", "linux-ppc64le"):
        sandbox.channel.add(name, subdir=subdir, files=files or {f"share/{name}": ""})
    sandbox.recipe(name, dependencies=[name], **keys)
    sandbox.run("lock", name, *options)


def refusal(sandbox, format, base, *options):
    arguments = ["--format", format, "-o", "out", "--base", base, *options]
    done = sandbox.run("image", sandbox.lock_directory(), *arguments, code=3)
    assert not (sandbox.workspace / "out").exists()
    return done.stderr


def test_apptainer_refuses_a_base_of_another_architecture(sandbox, apptainer, base):
    lock(sandbox, "--arch", "ppc64le")
    call(sandbox, "apptainer", "build", "base.sif", base)
    for given, options in [(base, []), (base, ["--build"]), ("base.sif", ["--build"])]:
        message = refusal(sandbox, "apptainer", given, *options)
        assert "it is for x86_64, and the lock is for ppc64le" in message


def test_buildah_refuses_a_base_of_another_architecture_whatever_it_claims(sandbox, buildah, base):
    lock(sandbox, "--arch", "ppc64le")
    honest, mislabelled = buildah_base(sandbox, base), buildah_base(sandbox, base, "ppc64le")
    archives = ["docker-archive:base.tar", "oci-archive:base.oci"]
    for archive in archives:
        call(sandbox, "buildah", "push", honest, archive)
    for given in (honest, mislabelled, *archives):
        assert "it is for x86_64" in refusal(sandbox, "containerfile", given, "--build")


@pytest.mark.parametrize("arch", ["x86_64", "ppc64le"])
def test_a_base_with_an_older_glibc_is_refused(sandbox, base, power_base, arch):
    sandbox.targets(future={"arch": arch, "glibc": "2.99"})
    lock(sandbox, "--target", "future")
    message = refusal(sandbox, "apptainer", base if arch == "x86_64" else power_base)
    assert "and the lock is for glibc 2.99" in message


def test_a_base_with_no_shell_or_no_glibc_is_refused(sandbox, base):
    lock(sandbox)
    (bare := sandbox.path / "bare/bin").mkdir(parents=True)
    assert "no /bin/sh" in refusal(sandbox, "apptainer", bare.parent)
    shutil.copy(base / "bin/sh", bare)
    (bare.parent / "lib").symlink_to("/lib")  # Inside the base, this leads to itself.
    assert "no glibc" in refusal(sandbox, "apptainer", bare.parent)


@pytest.fixture
def needs_verbs(sandbox):
    """A program that takes libibverbs from the system. The workspace has a stand-in for that."""
    compiler = [require("gcc"), "-xc", "-"]
    library, program = sandbox.workspace / "libibverbs.so.1", sandbox.path / "program"
    shared = ["-shared", "-fPIC", f"-Wl,-soname,{library.name}", "-o", library]
    subprocess.run([*compiler, *shared], input=b"int verb(void) { return 0; }", check=True)
    source = b"int verb(void); int main(void) { return verb(); }"
    subprocess.run([*compiler, "-xnone", library, "-o", program], input=source, check=True)
    sandbox.targets(here={"arch": "x86_64", "glibc": "2.34"})
    return {"bin/ping-pong": File(program.read_bytes(), 0o755)}


@pytest.mark.parametrize("format", ["apptainer", "containerfile"])
def test_a_library_that_the_base_lacks_can_come_from_its_commands(
    sandbox, apptainer, buildah, base, needs_verbs, format
):
    given = base if format == "apptainer" else buildah_base(sandbox, base)
    keys = {"files": needs_verbs, "checks": {"commands": ["ping-pong"]}}
    lock(sandbox, "--target", "here", **keys)
    message = refusal(sandbox, format, given, "--build")
    assert "lacks libibverbs.so.1, which bin/ping-pong needs" in message

    image = {"files": {"../libibverbs.so.1": "/tmp-verbs/"}, "run": ["true"]}
    lock(sandbox, "--target", "here", image=image, **keys)
    assert "lacks libibverbs.so.1" in refusal(sandbox, format, given, "--build")
    image["run"] = ["mv /tmp-verbs/libibverbs.so.1 /lib/"]
    lock(sandbox, "--target", "here", image=image, **keys)
    build(sandbox, "demo", format, "out", "--base", given)


def test_a_sif_over_one_of_envbuilds_has_its_own_labels_and_files(sandbox, apptainer, base):
    lock(sandbox, name="old", image={"labels": {"only-old": "yes"}})
    lock(sandbox)
    same_place = ["--runtime-prefix", "/opt/stack"]
    build(sandbox, "old", "apptainer", "old.sif", "--base", base, *same_place)
    build(sandbox, "demo", "apptainer", "new.sif", "--base", "old.sif", *same_place)
    labels = sif_labels(sandbox, "new.sif")
    digest = json.loads((sandbox.lock_directory() / "stack.json").read_text())["lock_sha256"]
    assert labels["org.envbuild.lock.sha256"] == digest
    assert labels["org.opencontainers.image.title"] == "demo"
    assert labels["org.opencontainers.image.base.name"] == "old.sif"
    assert "only-old" not in labels
    assert sandbox.run("run", "new.sif", "--", "ls", "/opt/stack/share").stdout == "demo\n"
    assert call(sandbox, "apptainer", "run-help", "new.sif").count("Stack:") == 1
    over_itself = build(sandbox, "demo", "apptainer", "old.sif", "--base", "old.sif", code=2)
    assert "an input of this command" in str(over_itself)


@pytest.mark.slow
def test_a_container_over_one_of_envbuilds_has_its_own_labels_and_files(sandbox, buildah, base):
    lock(sandbox, name="old")
    lock(sandbox)
    options = ["--base", buildah_base(sandbox, base), "--layers"]
    old = build(sandbox, "old", "containerfile", "old", *options)["image"]
    new = build(sandbox, "demo", "containerfile", "new", "--base", f"localhost/{old}", "--layers")
    assert described(sandbox, new["image"])["config"]["Labels"]["org.envbuild.prefix"].endswith(
        "demo"
    )
    container = call(sandbox, "buildah", "from", "--pull-never", new["image"]).strip()
    assert call(sandbox, "buildah", "run", container, "ls", "/opt/envbuild/demo/share") == "demo\n"


@pytest.mark.parametrize("format", ["apptainer", "containerfile"])
def test_a_relative_archive_serves_as_the_base(sandbox, apptainer, buildah, base, format):
    call(sandbox, "buildah", "push", buildah_base(sandbox, base), "docker-archive:base.tar")
    lock(sandbox, image={"base": "docker-archive:../base.tar"}, checks={"commands": ["true"]})
    assert build(sandbox, "demo", format, "out")["image"]


def test_a_link_in_the_base_cannot_lead_the_build_out_to_the_host(sandbox, apptainer, base):
    (outside := sandbox.path / "outside/envbuild/demo").mkdir(parents=True)
    (outside / "kept").touch()
    linked = shutil.copytree(base, sandbox.path / "linked", symlinks=True)
    (linked / "opt").symlink_to(sandbox.path / "outside")
    lock(sandbox)
    result = build(sandbox, "demo", "apptainer", "demo.sif", "--base", linked, code=5)
    assert "behind an absolute link" in str(result)
    assert [path.name for path in outside.iterdir()] == ["kept"]


@pytest.mark.parametrize(
    ("text", "transport", "source"),
    [
        ("almalinux:8", "docker", "almalinux:8"),
        ("docker://site/base:1", "docker", "site/base:1"),
        ("oras://registry.example.org/base:1", "oras", "registry.example.org/base:1"),
        ("docker-archive:base.tar", "docker-archive", "HERE/base.tar"),
        ("oci-archive:base.tar:v1", "oci-archive", "HERE/base.tar:v1"),
    ],
)
def test_the_forms_of_a_base(tmp_path, text, transport, source):
    (tmp_path / "base.tar").touch()
    base = parse_base(text, tmp_path.joinpath, takes_directories=True)
    assert (base.transport, base.source) == (transport, source.replace("HERE", str(tmp_path)))


@pytest.mark.parametrize("text", ["", "a b", "docker-archive:absent.tar", "./absent"])
def test_a_base_that_cannot_be_is_refused(tmp_path, text):
    with pytest.raises(BadInput):
        parse_base(text, tmp_path.joinpath, takes_directories=True)
