"""`envbuild` exports every type that a caller of `Workspace` can be handed."""

import ast
import importlib
import inspect
import re
import subprocess
import sys
from enum import Enum
from functools import cache
from pathlib import Path
from typing import get_args, get_origin, get_type_hints

import pytest

import envbuild
from envbuild.util.enums import StrEnum
from tests.docs.pages import DOCS

METHODS = {
    name: method
    for name, method in inspect.getmembers(envbuild.Workspace, inspect.isfunction)
    if not name.startswith("_")
}


@cache
def imports_for_type_checkers(module_name):
    """The names that a module imports under `if TYPE_CHECKING:`."""
    return {
        alias.asname or alias.name: getattr(importlib.import_module(line.module), alias.name)
        for block in ast.parse(inspect.getsource(sys.modules[module_name])).body
        if isinstance(block, ast.If) and ast.unparse(block.test) == "TYPE_CHECKING"
        for line in block.body
        if isinstance(line, ast.ImportFrom)
        for alias in line.names
    }


def hints(subject):
    module = subject.__module__
    return get_type_hints(subject, vars(sys.modules[module]) | imports_for_type_checkers(module))


def collect(annotation, found):
    """Adds envbuild's own classes in an annotation, and those in their fields."""
    for argument in get_args(annotation):
        collect(argument, found)
    kind = get_origin(annotation) or annotation
    if inspect.isclass(kind) and kind.__module__.startswith("envbuild.") and kind not in found:
        found.add(kind)
        for field in () if issubclass(kind, Enum) else hints(kind).values():
            collect(field, found)


@pytest.fixture(scope="module")
def result_types():
    """What the methods return. An error's `result` is of one of these types too."""
    found = set()
    for function in METHODS.values():
        collect(hints(function)["return"], found)
    return found


def test_every_result_type_is_exported(result_types):
    assert {"Locked", "ReleaseBuild", "ChangeKind"} <= {kind.__name__ for kind in result_types}
    missing = [kind for kind in result_types if getattr(envbuild, kind.__name__, None) is not kind]
    assert missing == [], "add these to envbuild/__init__.pyi"


def test_type_checkers_see_the_names_that_programs_do():
    stub = Path(envbuild.__file__).with_suffix(".pyi").read_text()
    assert {*re.findall(r" as (\w+)", stub), "__version__"} == set(envbuild.__all__)
    assert set(envbuild.__all__) <= set(dir(envbuild))


def test_statuses_are_enums_that_are_strings(result_types):
    enums = {kind for kind in result_types if issubclass(kind, Enum)}
    assert [kind for kind in enums if not issubclass(kind, StrEnum)] == []
    statuses = {kind: hints(kind).get("status") for kind in result_types - enums}
    assert [kind for kind, status in statuses.items() if status and status not in enums] == []


def test_importing_the_package_loads_none_of_them():
    code = "import sys, envbuild; print(*(m for m in sys.modules if m.startswith('envbuild.')))"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert set(loaded) == {"envbuild.version"}


def test_the_reference_names_every_export_method_and_argument():
    page = (DOCS / "reference" / "python-api.md").read_text()
    assert set(envbuild.__all__) - set(re.findall(r"\w+", page)) == set()
    documented = {
        name: re.findall(r"\w+", arguments)
        for name, arguments in re.findall(r"^\| `(\w+)\((.*?)\)`", page, re.M)
    }
    assert documented == {
        name: list(inspect.signature(method).parameters)[1:] for name, method in METHODS.items()
    }
