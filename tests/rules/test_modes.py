"""The modes of what `create` writes."""

import os
import stat

import pytest

import envbuild
from tests.support.channel import File

FILES = {
    "share/private": File("a", 0o600),
    "share/open": File("b", 0o666),
    "share/plain": File("c"),
    "bin/private": File("d", 0o700),
    "bin/setuid": File("e", 0o6755),
}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def file_modes(folder):
    return {path: mode(path) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def create(sandbox, workspace):
    sandbox.channel.add("alpha", files=FILES)
    sandbox.recipe(dependencies=["alpha"])

    def created(target="ours", **install):
        sandbox.targets(**{target: {"arch": "x86_64", "install": install}})
        workspace.create("demo", target=target, verify=False)
        return sandbox.current(variant=f"{target}-cpu")

    previous = os.umask(0o077)
    yield created
    os.umask(previous)


@pytest.mark.parametrize(
    ("install", "plain", "executable"),
    [
        ({}, 0o644, 0o755),
        ({"umask": "002"}, 0o664, 0o775),
        ({"umask": "000"}, 0o664, 0o775),
        ({"umask": "077"}, 0o600, 0o700),
        ({"umask": "002", "read_only": True}, 0o444, 0o555),
    ],
)
def test_the_target_decides_the_modes_and_never_lets_others_write(
    create, install, plain, executable
):
    prefix = create(**install)
    program = executable & ~0o222  # It is shared with a store.
    expected = {name: program if name.startswith("bin/") else plain for name in FILES}
    assert {name: mode(prefix / name) for name in FILES} == expected
    assert {mode(prefix), mode(prefix / "share")} == {executable}


def test_a_group_that_may_write_can_publish_the_next_generation(sandbox, create):
    home = create(umask="002", read_only=True).parent
    modules = sandbox.workspace / "envs/modulefiles/tcl/demo"
    assert {mode(home), mode(home.parent), mode(modules)} == {0o775}
    assert {mode(home / ".history.json"), mode(modules / ".version")} == {0o664}


def test_a_setgid_root_passes_its_bit_down(sandbox, create):
    root = sandbox.workspace / "envs"
    root.mkdir()
    root.chmod(0o2755)
    prefix = create()
    assert {mode(path) for path in (prefix.parent, prefix, prefix / "share")} == {0o2755}


def test_files_that_a_group_may_edit_are_shared_with_no_other_environment(create):
    usual = create("usual")
    before = file_modes(usual)
    writable = create(umask="002")
    editable = [file for file, bits in file_modes(writable).items() if bits & 0o222]
    assert writable / "share/plain" in editable
    assert {file.stat().st_nlink for file in editable} == {1}
    assert not any((writable / name).samefile(usual / name) for name in FILES)
    assert file_modes(usual) == before


def test_an_unknown_group_stops_the_install(sandbox, create):
    with pytest.raises(envbuild.InstallFailed, match="no-such-group"):
        create(group="no-such-group")
    assert not list(sandbox.workspace.glob("envs/demo/*/current"))
