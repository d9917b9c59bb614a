"""Which modules and programs of a package are loaded, and which of their failures count."""

import pytest

from envbuild.verify.probes.loadables import (
    MAIN,
    SECOND,
    SIDE,
    STRAY,
    InstalledPackage,
    excuse,
    resembles,
)


@pytest.fixture
def package(tmp_path):
    def make(name, *paths):
        """`paths` lie in site-packages, and each is a name or a name with its text."""
        files = []
        for path, text in (each if isinstance(each, tuple) else (each, "") for each in paths):
            file = (tmp_path / "site" / path).resolve()
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
            files.append(str(file))
        (tmp_path / "site").mkdir(exist_ok=True)
        return InstalledPackage(name, files, [str(tmp_path / "site")])

    return make


NAMESPACE = "__path__ = __import__('pkgutil').extend_path(__path__, __name__)"
PLUGIN = ("alpha-1.dist-info/entry_points.txt", "[pytest11]\nalpha = hooks")


@pytest.mark.parametrize(
    ("name", "paths", "expected"),
    [
        ("alpha", ["alpha/__init__.py", "alpha/sub/__init__.py"], {"alpha": MAIN}),
        ("pyepr", ["epr.cpython-311-x86_64-linux-gnu.so"], {"epr": MAIN}),
        ("gdal", ["osgeo/__init__.py", "tests/__init__.py"], {"osgeo": MAIN}),
        (
            "alpha",
            ["alpha.py", "docs/conf.py", "examples/__init__.py", "setup.py"],
            {"alpha": MAIN},
        ),
        ("pytest", ["pytest.py", "_pytest/__init__.py", "test/__init__.py"], {"pytest": MAIN}),
        ("build", ["build/__init__.py"], {"build": MAIN}),
        (
            "black",
            ["black.py", "blackd.py", "lib.py"],
            {"black": MAIN, "blackd": SECOND, "lib": STRAY},
        ),
        ("alpha", ["alpha.py", "hooks.py", PLUGIN], {"alpha": MAIN}),
        ("ns-one", ["ns/_one/__init__.py", "ns/one/__init__.py"], {"ns.one": MAIN}),
        ("alpha", ["alpha.py", "a.py", "b.py", "c.py", "alpha_envs.py"], {"alpha": MAIN}),
        ("load", ["load_test.py"], {"load_test": MAIN}),
        ("gdb", ["gdb_python.py", ("../bin/gdb", "\x7fELF")], {"gdb_python": STRAY}),
        ("protobuf", ["google/protobuf/__init__.py"], {"google.protobuf": MAIN}),
        (
            "ns-one",
            [("ns/__init__.py", NAMESPACE), "ns/one/__init__.py"],
            {"ns.one": MAIN, "ns": STRAY},
        ),
        ("alpha", ["alpha.py", "data/template/__init__.py"], {"alpha": MAIN}),
        ("alpha", [("alpha.pth", "inner"), "inner/alpha/__init__.py"], {"alpha": MAIN}),
        ("alpha", ["libalpha.so", "alpha.libs/x.so", "alpha-stubs/__init__.py"], {}),
        ("alpha", [("alpha.so", "PyInit_alpha\0")], {"alpha": MAIN}),
        ("pytorch", ["torch-2.egg-info/PKG-INFO", "torch.py", "x.py"], {"torch": MAIN, "x": STRAY}),
    ],
)
def test_modules_are_found_from_files_and_metadata(package, name, paths, expected):
    assert {each.name: each.rank for each in package(name, *paths).modules()} == expected


@pytest.mark.parametrize(
    ("script", "imports"),
    [
        ("import sys\nfrom alpha.cli import main\nsys.exit(main())", ("sys", "alpha.cli:main")),
        ("if __name__ == '__main__':\n from alpha import main\n main()", ("alpha:main",)),
        ("'Doc.'\nA = 1\ndef f(): pass\nimport alpha", ("alpha",)),
        ("import sys\nsys.path.append('x')\nimport hidden", ("sys",)),
        ("import os\nos.environ['A'] = '1'\nimport alpha", ("os",)),
    ],
)
def test_a_program_is_loaded_as_far_as_its_first_action(package, tmp_path, script, imports):
    files = [("../bin/tool", f"#!/env/bin/python\n{script}"), ("../bin/other", "#!/bin/sh\npython")]
    (program,) = package("alpha", *files).programs(str(tmp_path))
    assert (program.name, program.imports) == ("bin/tool", imports)


def test_a_program_that_starts_outside_the_main_module_is_a_side_one(package, tmp_path):
    points = "[console_scripts]\nrun = alpha.run:go\ntrace = tools.trace:go\nd = alpha.d:go [d]"
    points += "\nview = alpha.profiler.view:go"
    programs = [(f"../bin/{name}", "#!python") for name in ("run", "trace", "d", "view", "script")]
    alpha = package("alpha", "alpha.py", ("alpha-1.dist-info/entry_points.txt", points), *programs)
    central = [each.name for each in alpha.programs(str(tmp_path)) if each.rank == SECOND]
    assert central == ["bin/run"]


def test_an_extra_is_unmet_only_for_what_is_not_installed(package):
    needs = ["core", "click; extra == 'cli'", 'PyYAML>=5; os_name == "posix" and extra == "cli"']
    metadata = ("alpha-1.dist-info/METADATA", "".join(f"Requires-Dist: {n}\n" for n in needs))
    egg = ("alpha-1.egg-info/requires.txt", "core\n\n[web]\nflask>1\n\n[:python_version<'3']\nsix")
    package("click", "click-8.dist-info/METADATA")
    assert package("alpha", metadata, egg).unmet_extras() == ["PyYAML[cli]", "flask[web]"]


@pytest.mark.parametrize(
    ("module", "distribution", "is_alike"),
    [
        ("yaml", "PyYAML", True),
        ("sklearn", "scikit-learn", True),
        ("google.cloud", "google-cloud-storage", True),
        ("pkg_resources", "pytest", False),
        ("cv2", "opencv-python", True),
        ("py", "pytest", False),
    ],
)
def test_a_module_resembles_its_distribution(module, distribution, is_alike):
    assert resembles(module, distribution) == is_alike


def failure_of(code):
    try:
        exec(code)
    except BaseException as error:
        return error
    raise AssertionError(code)


CAUGHT = "try: import nosuch\nexcept ImportError: raise SystemExit('install it')"


@pytest.mark.parametrize(
    ("code", "rank", "extras", "why"),
    [
        ("import nosuch", MAIN, ["nosuch[x]"], ""),
        ("import nosuch", SECOND, ["py-nosuch[x]"], "the extra [x]"),
        ("import nosuch", SECOND, ["sphinx[docs]"], ""),
        (CAUGHT, SECOND, ["sphinx[docs]"], "nosuch"),
        (CAUGHT, SECOND, [], ""),
        ("raise ImportError('install alpha[x]')", SECOND, ["other[x]"], "the extra [x]"),
        ("import nosuch", SIDE, [], "nosuch"),
        ("print 'old'", STRAY, [], "another Python"),
        ("[][1]", STRAY, [], "starts to run"),
        ("[][1]", SIDE, [], ""),
        ("raise RuntimeError", STRAY, [], ""),
        ("raise SystemExit('Usage: tool FILE')", SECOND, [], "starts to run"),
        ("try: import nosuch\nexcept ImportError: raise SystemExit(2)", SECOND, [], ""),
        ("raise ImportError('the CLI needs Rich')", SECOND, ["rich[x]"], "the extra [x]"),
        ("print 'old'", SECOND, [], ""),
        ("import json.nosuch", SIDE, [], ""),
        ("from json import nosuch", SIDE, [], ""),
    ],
)
def test_only_the_want_of_something_optional_is_excused(code, rank, extras, why):
    given = excuse(failure_of(code), rank, extras)
    assert why in given if why else given == ""
