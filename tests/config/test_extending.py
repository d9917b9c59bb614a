"""Under `extends`, mappings join by key, and `null` removes one."""

import pytest

from envbuild.errors import BadInput
from envbuild.model.activation import ActivationSettings, OneApi
from envbuild.model.build import BuildSettings
from envbuild.model.names import ModuleSettings
from tests.config.test_recipes import load

BASE = """
activation:
  libaio: true
  oneapi: {components: [mkl], version: "2023.1"}
  env: {A: a, B: b}
build: {alpha: {env: {MPI: "1"}, isolation: false}, beta: {requires: cmake}}
module: {name: base/1, family: ml}
frameworks: [pytorch, horovod]
exclude_newer: 2024-06-01
checks: {imports: [os], timeout: 5}
image: {base: alma, labels: {owner: us, tier: one}}
dependencies: [alpha]
"""
MKL = OneApi(("mkl",), version="2023.1")


@pytest.fixture
def child(tmp_path):
    return lambda text, **others: load(
        tmp_path, f"extends: base\n{text}", **{"base": BASE} | others
    )


@pytest.mark.parametrize(
    ("text", "changes"),
    [
        ("{env: {C: c}}", {"env": (("A", "a"), ("B", "b"), ("C", "c"))}),
        ("{env: {A: null, Z: null}}", {"env": (("B", "b"),)}),
        ("{env: {A: ~}}", {"env": (("B", "b"),)}),
        ("{env: {A: false, B: 'null'}}", {"env": (("A", "false"), ("B", "null"))}),
        ("{env: {B: , A: x}}", {"env": (("B", ""), ("A", "x"))}),
        ("{env: null}", {"env": ()}),
        ("\n  env:\n    # C: c", {}),
        ("{libaio: false}", {"libaio": False}),
        ("{libaio: null, oneapi: false}", {"libaio": False, "oneapi": None}),
        ("{oneapi: {optional: true}}", {"oneapi": MKL._replace(optional=True)}),
        ("{oneapi: {root: conda, version: null}}", {"oneapi": OneApi(("mkl",), root="conda")}),
        ("null", {"libaio": False, "oneapi": None, "env": ()}),
    ],
)
def test_activation_keeps_what_the_child_does_not_name(child, text, changes):
    inherited = {"libaio": True, "oneapi": MKL, "env": (("A", "a"), ("B", "b"))}
    assert child(f"activation: {text}").activation == ActivationSettings(**inherited | changes)


def test_a_variable_is_set_before_those_that_name_it(child):
    base = "activation: {env: {DATA: /a, OUT: '${DATA}/out', LOG: '${LATE}', LATE: x}}"
    recipe = child("activation: {env: {TOP: /b, DATA: '${TOP}/d', NEW: '${OUT}'}}", base=base)
    assert list(dict(recipe.activation.env)) == ["TOP", "DATA", "OUT", "LOG", "LATE", "NEW"]


def test_every_mapping_joins(child):
    recipe = child(
        "build: {alpha: {env: {GPU: '1'}}, beta: null}\n"
        "module: {name: child/1}\n"
        "frameworks: {PyTorch: 2.1, tensorflow: 2.4, horovod: null}\n"
        "exclude_newer: {except: openssl}\n"
        "checks: {imports: [re], timeout: null}\n"
        "image: {base: null, labels: {tier: null, new: x}}\n"
        "dependencies:\n"
    )
    alpha = BuildSettings(env=(("MPI", "1"), ("GPU", "1")), isolation=False)
    assert recipe.build == {"alpha": alpha}
    assert recipe.module == ModuleSettings("child/1", family="ml")
    assert recipe.frameworks == {"pytorch": "2.1", "tensorflow": "2.4"}
    assert (recipe.exclude_newer[:10], recipe.exclude_newer_except) == ("2024-06-01", ("openssl",))
    assert (recipe.checks.imports, recipe.checks.timeout) == (("os", "re"), None)
    assert (recipe.image.base, dict(recipe.image.labels)) == (None, {"owner": "us", "new": "x"})
    assert [each.spec.text for each in recipe.dependencies] == ["alpha"]


def test_a_package_under_build_is_one_in_any_spelling(child):
    recipe = child("build: {Alpha: {requires: ninja}}")
    assert recipe.build["alpha"] == BuildSettings((("MPI", "1"),), ("ninja",), isolation=False)


def test_a_list_replaces_and_null_removes_a_whole_key(child):
    recipe = child("frameworks: [tensorflow]\nexclude_newer: null")
    assert (recipe.frameworks, recipe.exclude_newer) == ({"tensorflow": ""}, None)


def test_a_fault_in_a_joined_mapping_names_its_own_file(child, tmp_path):
    with pytest.raises(BadInput) as caught:
        child("activation: {env: {A: b}}", base="activation:\n  libaio: maybe")
    assert caught.value.place == (str(tmp_path / "recipes/base.yaml"), 2)
