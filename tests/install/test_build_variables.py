"""The variables that a value of a build's `env` names."""

import pytest

from envbuild.util.pep517_runner import expand


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    monkeypatch.setenv("SET", "/sw")
    monkeypatch.setenv("EMPTY", "")
    for name in ("UNSET", "OWN"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("${SET}/lib $SET", "/sw/lib $SET"),
        ("${SET:?why}${SET:-${UNSET}}", "/sw/sw"),
        ("${UNSET:-}${EMPTY:-}x", "x"),
        ("${UNSET:-${SET}/mpi}", "/sw/mpi"),
        ("-g ${OWN}", "-g "),
        ("/a:${OWN}:${UNSET:-/b}", "/a:/b"),
    ],
)
def test_what_has_a_value_or_a_default_is_filled_in(text, value):
    assert expand("OWN", text, is_strict=True) == value


def test_a_list_keeps_its_earlier_entries():
    assert expand("SET", "/a:${SET}", is_strict=True) == "/a:/sw"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("${UNSET}/lib", "OWN needs ${UNSET}"),
        ("${EMPTY}/lib", "write ${EMPTY:-}"),
        ("${EMPTY:-${UNSET}}", "OWN needs ${UNSET}"),
        ("${UNSET:?load the site's MPI}", "does not set: load the site's MPI"),
        ("${OWN:?why}", "OWN needs ${OWN}"),
    ],
)
def test_a_variable_with_no_value_stops_a_build(text, said):
    with pytest.raises(SystemExit) as stopped:
        expand("OWN", text, is_strict=True)
    assert said in str(stopped.value)


def test_locking_has_no_environment_yet_and_takes_it_as_empty():
    assert expand("OWN", "${UNSET}/lib${UNSET:?why}", is_strict=False) == "/lib"
