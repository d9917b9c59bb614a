"""oneAPI, on imitations of its two layouts."""

import pytest

from envbuild.activation.oneapi import find_oneapi_root, locate_oneapi
from envbuild.errors import Unsatisfiable
from envbuild.knowledge.oneapi import ONEAPI_COMPONENTS
from envbuild.model.activation import OneApi
from envbuild.model.target import Target
from envbuild.prefix import Prefix
from tests.activation.prefixes import (
    Listener,
    component_layout,
    make_lock,
    make_lock_directory,
    make_prefix,
    unified_layout,
)
from tests.activation.shells import RENDERINGS, SHELLS, SYSTEM_PATH, Session

pytestmark = pytest.mark.thorough

ALL = ("compiler", "mkl", "tbb", "mpi", "ccl")
LAYOUTS = (component_layout, unified_layout)


@pytest.fixture(autouse=True)
def admin_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "admin"))
    monkeypatch.delenv("ONEAPI_ROOT", raising=False)
    return tmp_path / "admin"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "one api"


def assert_round_trip(kind, scripts, prefix, directories, **variables):
    session = Session(kind, prefix.parent).look().activate(scripts).activate(scripts).look()
    outcome = session.deactivate(scripts).look().run("a", "b", **variables)
    before, during, after = outcome.looks
    for name, directory in directories.items():
        assert during[ONEAPI_COMPONENTS[name].variable] == str(directory)
    tops = set(directories.values())
    assert sorted(during["LD_LIBRARY_PATH"].split(":")) == sorted(f"{top}/lib" for top in tops)
    first, *middle, usr_bin, bin_ = during["PATH"].split(":")
    assert (first, f"{usr_bin}:{bin_}") == (f"{prefix}/bin", SYSTEM_PATH)
    assert sorted(middle) == sorted(f"{top}/bin" for top in tops)
    unwanted = {"ARGUMENT_TAKEN", "MANPATH", "SOURCED_WHOLE", "SETVARS_CALL", "CONDA_DEFAULT_ENV"}
    assert not unwanted & during.keys()
    assert outcome.stdout == ""
    assert after == before


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", RENDERINGS)
def test_captured_at_create(kind, layout, root, tmp_path):
    directories = layout(root, ALL)
    prefix = make_prefix(tmp_path / "env", oneapi=OneApi(ALL, root=str(root)))
    assert Prefix(prefix).record.oneapi == {name: str(path) for name, path in directories.items()}
    layout(root, ALL, version="2025.0")  # An upgrade does not move what was published.
    assert_round_trip(kind, prefix, prefix, directories)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", RENDERINGS)
def test_absent_at_create_and_found_at_activation(kind, layout, root, tmp_path):
    listener = Listener()
    prefix = make_prefix(tmp_path / "env", oneapi=OneApi(ALL, root=str(root)), reporter=listener)
    (warning,) = listener.warnings
    assert f"compiler, mkl, tbb, mpi, ccl not found in: {root}" in warning
    assert_round_trip(kind, prefix, prefix, layout(root, ALL))


@pytest.mark.parametrize("kind", SHELLS)
def test_beside_a_lock_the_users_root_is_found(kind, root, tmp_path):
    lock = make_lock_directory(tmp_path / "lock", oneapi=OneApi(("mkl", "tbb"), optional=True))
    directories = component_layout(root, ALL)
    wanted = {name: directories[name] for name in ("mkl", "tbb")}
    assert_round_trip(kind, lock, lock, wanted, ENVBUILD_PREFIX=lock, ONEAPI_ROOT=root)


@pytest.mark.parametrize("kind", RENDERINGS)
def test_absence_is_told_only_if_required(kind, root, tmp_path):
    for optional in (False, True):
        listener = Listener()
        oneapi = OneApi(("mkl",), optional, str(root))
        prefix = make_prefix(tmp_path / f"{optional}", oneapi=oneapi, reporter=listener)
        outcome = Session(kind, tmp_path).activate(prefix).look().run(quiet=False)
        assert outcome.status == 0
        assert outcome.looks[0]["ENVBUILD_PREFIX"] == str(prefix)
        told = f"envbuild: oneAPI's mkl not found in: {root}\n"
        assert outcome.stderr == ("" if optional else told)
        assert bool(listener.warnings) != optional


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_missing_component_is_named_with_the_places(layout, root, tmp_path):
    layout(root, ["mkl"])
    target = Target(arch="x86_64", oneapi_root=str(root))
    with pytest.raises(Unsatisfiable, match=f"'s ccl not found in: {root}, .*/opt/intel/oneapi"):
        make_prefix(tmp_path / "env", oneapi=OneApi(("mkl", "ccl")), target=target)
    lenient = make_prefix(tmp_path / "env", oneapi=OneApi(("mkl", "ccl"), True), target=target)
    assert list(Prefix(lenient).record.oneapi) == ["mkl"]


def test_the_admins_own_copy_is_not_frozen_in(admin_home, tmp_path):
    component_layout(admin_home / "intel/oneapi", ["mkl"])
    prefix = make_prefix(tmp_path / "env", oneapi=OneApi(("mkl",), root="~/intel/oneapi"))
    assert str(admin_home) not in (prefix / "activate.sh").read_text()
    assert_round_trip(
        "dash", prefix, prefix, component_layout(tmp_path / "user/intel/oneapi", ["mkl"])
    )


def test_locating_follows_latest(root, monkeypatch):
    stack = make_lock(oneapi=OneApi(("mkl",))).stack
    monkeypatch.setenv("ONEAPI_ROOT", str(root))
    for version in ("2023.1", "2023.2"):
        component_layout(root, ["mkl"], version)
        assert locate_oneapi(stack) == {"mkl": f"{root}/mkl/{version}"}
    assert find_oneapi_root() == str(root)


def test_from_conda_packages(tmp_path):
    prefix = make_prefix(tmp_path / "env", oneapi=OneApi(("mkl", "tbb"), root="conda"))
    (during,) = Session("dash", tmp_path).activate(prefix).look().run().looks
    assert during["MKLROOT"] == during["TBBROOT"] == str(prefix)
    assert during["LD_RUN_PATH"] == f"{prefix}/lib"
    assert not {"CMPLR_ROOT", "LD_LIBRARY_PATH"} & during.keys()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_version_chooses_among_those_installed(layout, root, tmp_path):
    wanted = layout(root, ALL, "2024.1")
    layout(root, ALL, "2024.10")
    oneapi = OneApi(ALL, root=str(root), version="2024.1")
    prefix = make_prefix(tmp_path / "env", oneapi=oneapi)
    assert_round_trip("dash", prefix, prefix, wanted)
    lock = make_lock_directory(tmp_path / "lock", oneapi=oneapi)
    assert_round_trip("dash", lock, prefix, wanted, ENVBUILD_PREFIX=prefix)
    with pytest.raises(Unsatisfiable, match=r"oneAPI 2023\.1's compiler, mkl"):
        make_prefix(tmp_path / "other", oneapi=oneapi._replace(version="2023.1"))


def test_libraries_with_numbers_of_their_own_follow_the_toolkit(root):
    for toolkit, libraries in (("2023.1.0", "2021.9.0"), ("2023.2.0", "2021.10.0")):
        component_layout(root, ["compiler"], toolkit)
        component_layout(root, ["mpi"], libraries)
    stack = make_lock(oneapi=OneApi(("compiler", "mpi"), root=str(root), version="2023.1")).stack
    expected = {"compiler": f"{root}/compiler/2023.1.0", "mpi": f"{root}/mpi/2021.9.0"}
    assert locate_oneapi(stack) == expected


@pytest.mark.parametrize("version", ["2024.2", "2025.0"])
def test_from_2025_on_the_compiler_brings_umf(version, root, tmp_path):
    directories = component_layout(root, ["compiler"], version)
    umf = component_layout(root, ["umf"], "0.9")
    prefix = make_prefix(tmp_path / "env", oneapi=OneApi(("compiler",), root=str(root)))
    assert_round_trip("dash", prefix, prefix, directories | (umf if version == "2025.0" else {}))
