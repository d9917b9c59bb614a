"""Two packages under one name: what is published must be what the lock says, and whole."""

import random
import re
import shutil
import subprocess

import pytest
import yaml
from packaging.version import Version

from envbuild.util.pep517_runner import version_parts
from tests.install.test_finish import UNZIPPING_PIP
from tests.support.channel import site_packages, source_tree, wheel

pytestmark = pytest.mark.thorough


@pytest.fixture
def box(sandbox):
    sandbox.channel.add_python()
    return sandbox


def finish_on_a_node(box):
    """Create the recipe for a target that this host cannot run, and run its finish.sh."""
    box.channel.add("pip", files={f"{site_packages()}/pip.py": UNZIPPING_PIP})
    box.targets(future={"arch": "x86_64", "glibc": "2.99"})
    box.run("create", "demo", "--target", "future", "--foreign")
    script = box.current() / ".envbuild/finish.sh"
    return subprocess.run(["sh", script], env=box.env, capture_output=True, text=True)


def vision(name, *more):
    """The files of one build of the package `cv`, with the library that it bundles."""
    paths = ["cv/__init__.py", "cv/core.py", "cv/io.py", *more, f"{name}.libs/libblas.so"]
    return dict.fromkeys(paths, f"BUILD = {name!r}\n")


def builds_in(prefix):
    """Return the builds that `cv` and its libraries have files of."""
    folder = prefix / site_packages()
    files = (file for file in (*folder.glob("cv/**/*"), *folder.glob("*.libs/*")) if file.is_file())
    return {file.read_text().split("'")[1] for file in files if file.suffix != ".pyc"}


def failures(answer):
    return [result for result in answer["results"] if result["status"] == "failed"]


def add_source(box, name, files):
    """Add an sdist whose build gives a wheel of these files."""
    tree = source_tree(name)
    tree["backend.py"] = tree["backend.py"].replace(
        repr(wheel(name)[1]), repr(wheel(name, files=files)[1])
    )
    box.index.add_sdist(name, tree=tree)


@pytest.fixture
def rivals(box):
    """`viewer` needs the build `gui` of `cv`, and `augment` needs the build `headless`."""
    box.index.add("gui", "1.0", files=vision("gui", "cv/qt/libxcb.so"))
    box.index.add("headless", "1.0", files=vision("headless"))
    box.index.add("viewer", "1.0", ["gui>=1"])
    box.index.add("augment", "1.0", ["headless>=1"])
    return box


@pytest.mark.parametrize(
    ("pip", "kept"),
    [
        (["viewer", "augment"], "gui"),
        (["gui", "headless"], "gui"),
        (["viewer", "headless"], "headless"),
        (["augment", "gui"], "gui"),
    ],
)
def test_of_one_release_the_named_or_the_fuller_build_stays_whole(rivals, pip, kept):
    rivals.recipe(pip=pip)
    (warning,) = rivals.json("create", "demo")["warnings"]
    assert f"each ship cv: only {kept} is installed" in warning
    assert builds_in(rivals.current()) == {kept}
    assert (rivals.current() / site_packages() / "cv/qt").exists() == (kept == "gui")
    results = rivals.json("verify", "demo")["results"]
    assert {result["status"] for result in results} == {"passed"}
    versions = "from importlib.metadata import version as v; print(v('gui'), v('headless'))"
    assert rivals.run("run", "demo", "--", "python", "-c", versions).stdout == "1.0 1.0\n"


@pytest.mark.parametrize(
    ("pip", "step", "mended"),
    [
        (["gui", "headless"], "name only one of", ["gui"]),
        (["viewer", "augment"], "name the one of", ["viewer", "augment", "gui"]),
    ],
)
def test_two_releases_are_refused_until_the_recipe_names_one(rivals, pip, step, mended):
    rivals.index.add("headless", "2.0", files=vision("headless", "cv/later.py"))
    rivals.recipe(pip=pip)
    finding = failures(rivals.json("create", "demo", code=1))[0]
    assert {"gui", "headless"} <= set(re.findall(r"\w+", finding["message"]))
    assert finding["remedy"].startswith(step)
    rivals.recipe(pip=mended)
    rivals.run("lock", "demo")
    rivals.run("create", "demo")
    assert builds_in(rivals.current()) == {"gui"}


@pytest.mark.parametrize(
    ("needed", "files", "reason"),
    [
        ("other>=2", vision("other"), "user needs other>=2"),
        ("other", vision("other", "cv/a.py", "cv/b.py", "cv/c.py"), "other is another project"),
        ("other", vision("other") | {"other.py": "import cv"}, "other is another project"),
    ],
)
def test_a_build_that_cannot_serve_is_refused_and_the_waiver_puts_it_on_top(
    rivals, needed, files, reason
):
    rivals.index.add("other", "2.0", files=files)
    rivals.index.add("user", "1.0", [needed])
    rivals.recipe(pip=["headless", "user"])
    answer = rivals.json("create", "demo", code=1)
    assert f"headless cannot serve alone, as {reason}" in answer["warnings"][0]
    waiver = yaml.safe_load(re.search(r"\{check.*\}", failures(answer)[0]["remedy"])[0])
    rivals.recipe(pip=["headless", "user"], checks={"waive": [waiver]})
    rivals.run("lock", "demo")
    rivals.run("create", "demo")
    assert "headless" in (rivals.current() / site_packages() / "cv/core.py").read_text()


def test_a_build_with_more_modules_serves_for_the_named_one(rivals):
    rivals.index.add("contrib", "1.0", files=vision("contrib", "cv/face/__init__.pyi"))
    rivals.index.add("user", "1.0", ["contrib"])
    rivals.recipe(pip=["headless", "user"])
    rivals.run("create", "demo")
    assert builds_in(rivals.current()) == {"contrib"}


def test_two_builds_with_the_same_paths_are_not_chosen_between(box):
    for name in ("cpu", "gpu"):
        box.index.add(name, files=vision(name))
    box.recipe(pip=["cpu", "gpu"])
    assert "checks failed (files)" in box.run("create", "demo", code=1).stderr
    image = box.run("image", "demo", "--format", "tar", "-o", box.path / "demo.tar", code=1)
    assert "checks failed (files)" in image.stderr


def test_a_layer_of_two_rivals_is_told_the_next_step(box):
    for name in ("cpu", "gpu"):
        box.index.add(name, files=vision(name))
    box.recipe(python="3.11")
    box.run("create", "demo")
    done = box.run("extend", "demo", box.home / "layer", "--pip", "cpu", "--pip", "gpu", code=1)
    assert "the copies differ: name only the one that you want" in done.stderr


def test_a_mix_is_found_in_another_tools_prefix(box):
    for name in ("cpu", "gpu"):
        box.index.add(name, files=vision(name))
    box.recipe(pip=["cpu", "gpu"])
    prefix = box.path / "prefix"
    box.run("create", "demo", "--no-verify", "--prefix", prefix)
    shutil.rmtree(prefix / ".envbuild")
    found = failures(box.json("verify", prefix, "--static", code=1))
    assert any(finding["remedy"].startswith("uninstall both") for finding in found)


def test_a_foreign_prefix_gets_one_whole_copy(rivals):
    rivals.recipe(pip=["viewer", "headless"])
    rivals.targets(future={"arch": "x86_64", "glibc": "2.99"})
    prefix = rivals.path / "prefix"
    rivals.run("create", "demo", "--target", "future", "--foreign", "--prefix", prefix)
    assert builds_in(prefix) == {"headless"}


@pytest.mark.parametrize("named", ["simd", "headless"])
def test_a_built_wheel_takes_part(rivals, named):
    add_source(rivals, "simd", vision("simd"))
    rivals.index.add("user", "1.0", ["simd", "headless"])
    rivals.recipe(pip=["user", named])
    rivals.run("create", "demo")
    assert builds_in(rivals.current()) == {named}


@pytest.mark.parametrize(("waived", "status"), [("*/other/*", 1), ("*/cv/*", 0)])
def test_a_node_lays_a_built_wheel_over_another_only_under_a_waiver(rivals, waived, status):
    add_source(rivals, "simd", vision("simd"))
    waiver = {"check": "files", "path": waived, "reason": "it is faster"}
    rivals.recipe(python="3.11", pip=["augment", "simd"], checks={"waive": [waiver]})
    done = finish_on_a_node(rivals)
    assert (done.returncode, "simd and headless both" in done.stderr) == (status, bool(status))
    assert ("simd" in builds_in(rivals.current())) == (not status)


def test_a_layer_uses_its_bases_copy_and_cannot_replace_it(rivals):
    rivals.recipe(pip=["headless"])
    rivals.run("create", "demo")
    layer = rivals.home / "layer"
    said = rivals.run("extend", "demo", layer, "--pip", "gui", code=1).stderr
    assert "gui was asked for, and a layer cannot replace" in said
    assert "as the base has it" in rivals.run("extend", "demo", layer, "--pip", "viewer").stderr
    assert not (layer / "current" / site_packages() / "cv").exists()
    code = "import cv; print(cv.BUILD)"
    assert rivals.run("run", layer, "--", "python", "-c", code).stdout == "headless\n"


def test_a_mix_that_is_published_stays_and_verify_finds_it(rivals, monkeypatch):
    rivals.recipe(pip=["viewer", "headless"])
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("envbuild.install.rival_wheels.settle_overlaps", lambda *_: None)
        earlier_release.setattr("envbuild.verify.files_check._wheel_clashes", lambda *_: [])
        rivals.run("create", "demo")
    assert builds_in(rivals.current()) == {"gui", "headless"}
    assert rivals.json("create", "demo")["status"] == "unchanged"
    assert "create --rebuild" in failures(rivals.json("verify", "demo", code=1))[0]["remedy"]
    rivals.run("create", "demo", "--rebuild")
    assert builds_in(rivals.current()) == {"headless"}


NAMESPACE = "__path__ = __import__('pkgutil').extend_path(__path__, __name__)"


@pytest.mark.parametrize(
    ("shared", "first", "second", "kept"),
    [
        ("alpha/__init__.py", "same = 1", "same = 1", "same = 1"),
        ("alpha/__init__.py", "real = 1", "# A plug-in's marker.", "real = 1"),
        ("alpha/__init__.py", "real = 1", NAMESPACE, "real = 1"),
        ("space/__init__.py", "", '"""A licence."""', '"""A licence."""'),
        ("space/__init__.py", NAMESPACE, "", NAMESPACE),
        ("tests/__init__.py", "a = 1", "b = 1", "b = 1"),
        ("LICENSE", "one", "two", "two"),
        ("{}-1.0.data/data/share/doc/README", "one", "two", None),
        ("{}-1.0.data/scripts/tool", "one", "two", None),
    ],
)
@pytest.mark.parametrize("is_layered", [False, True])
def test_a_harmless_overlap_raises_no_alarm(box, shared, first, second, kept, is_layered):
    for name, text, needs in (("alpha", first, []), ("beta", second, ["py-alpha"])):
        files = {f"{name}/core.py": "import space", f"space/{name}.py": "", f"alpha/{name}.py": ""}
        files |= {f"tests/test_{name}_{number}.py": "" for number in range(3)}
        box.index.add(f"py-{name}", "1.0", needs, files=files | {shared.format(f"py_{name}"): text})
    box.recipe(pip=["py-alpha" if is_layered else "py-beta"])
    answer, prefix = box.json("create", "demo"), box.current()
    if is_layered:
        answer = box.json("extend", "demo", box.home / "layer", "--pip", "py-beta")
        prefix = box.home / "layer/current"
    assert answer["warnings"] == []
    assert {result["status"] for result in box.json("verify", prefix)["results"]} == {"passed"}
    assert kept is None or (prefix / site_packages() / shared).read_text() == kept


def test_a_stray_module_gives_way_to_the_wheel_that_it_is_the_name_of(box):
    box.index.add("utils", files={"utils.py": "real = 1"})
    box.index.add("beta", "1.0", ["utils"], files={"beta.py": "", "utils.py": "stray = 1"})
    box.recipe(pip=["beta"])
    assert box.json("create", "demo")["warnings"] == []
    assert (box.current() / site_packages() / "utils.py").read_text() == "real = 1"


def test_one_program_in_two_unrelated_wheels_is_a_warning(box):
    for name in ("alpha", "beta"):
        box.index.add(name, scripts=[f"tool = {name}:main"])
    box.recipe(pip=["alpha", "beta"])
    (finding,) = (r for r in box.json("create", "demo")["results"] if r["status"] == "warning")
    assert finding["path"] == "bin/tool"


def add_condas_alpha(box, *requires, size=0, extension=".conda"):
    """Add a conda package whose metadata has requirements that its record lacks."""
    text = "Metadata-Version: 2.1\nName: alpha\nVersion: 1.0\n"
    text += "".join(f"Requires-Dist: {line}\n" for line in requires)
    files = {f"{site_packages()}/alpha-1.0.dist-info/METADATA": text}
    files["share/alpha/data"] = random.Random(0).randbytes(size)
    box.channel.add("alpha", depends=["python"], files=files, extension=extension)
    for version in ("1.0", "2.0"):
        box.index.add("beta", version)
    box.index.add("user", "1.0", ["beta"])


@pytest.mark.parametrize(
    ("pip", "archive"),
    [("beta", {}), ("user", {"extension": ".tar.bz2"}), ("beta", {"size": 2 << 20})],
)
def test_the_solve_keeps_to_a_limit_in_condas_metadata(box, pip, archive):
    others = ["absent<2", 'beta>=2; extra == "more"', 'beta>=2; python_version < "3"']
    add_condas_alpha(box, *others, "Beta (<2)", **archive)
    box.recipe(dependencies=["alpha"], pip=[pip])
    said = box.run("lock", "demo").stderr
    assert "kept to beta<2" in said and "warning" not in said
    assert box.versions() == {"python": "3.11.0", "alpha": "1.0", "beta": "1.0", pip: "1.0"}


def test_a_limit_that_the_recipe_rules_out_is_named_and_the_others_hold(box):
    add_condas_alpha(box, "beta<2", "user<2")
    box.index.add("user", "2.0")
    box.recipe(dependencies=["alpha"], pip=["beta>=2", "user"])
    for command in ("lock", "create"):
        (warning,) = box.json(command, "demo")["warnings"]
        assert "alpha requires beta<2 in its own metadata, and the lock has beta 2.0" in warning
    assert (box.versions()["beta"], box.versions()["user"]) == ("2.0", "1.0")


def test_a_large_dependency_is_not_fetched_for_its_metadata(box):
    add_condas_alpha(box, "beta<2", size=2 << 20)
    box.channel.add("suite", depends=["alpha"])
    box.recipe(dependencies=["suite"], pip=["beta"])
    box.run("lock", "demo")
    assert all(each.range for each in box.server.requests if "/alpha-1.0" in each.path)
    assert "ask pip for `beta<2`" in box.run("create", "demo").stderr
    assert box.json("lock", "demo")["locks"][0]["changes"] == []
    box.run("lock", "demo", "--update", "beta")
    assert box.versions()["beta"] == "1.0"


def test_a_layer_keeps_to_a_limit_of_its_base(box):
    add_condas_alpha(box, "beta<2", size=2 << 20)
    box.recipe(dependencies=["alpha"])
    box.run("create", "demo")
    box.server.requests.clear()
    researcher = {"ENVBUILD_CACHE_DIR": str(box.home / "cache")}
    answer = box.json("extend", "demo", box.home / "layer", "--pip", "beta", env=researcher)
    assert answer["warnings"] == []
    assert (box.home / "layer/current" / site_packages() / "beta-1.0.dist-info").exists()
    assert not [each for each in box.server.requests if "/alpha-1.0" in each.path]


def misstated_tree(name, version):
    """A project that calls itself alpha 1.0, and whose build gives another release."""
    return source_tree(name, version) | {"PKG-INFO": source_tree("alpha", "1.0")["PKG-INFO"]}


@pytest.mark.parametrize(
    ("name", "version", "words"),
    [
        ("alpha", "0.0.0", "version 0.0.0"),
        ("alpha", "1.0+cpu", "version 1.0+cpu"),
        ("other", "1.0", "the project other"),
    ],
)
def test_a_build_of_another_release_is_refused_and_so_is_its_cached_wheel(
    box, name, version, words
):
    box.index.add_sdist("alpha", tree=misstated_tree(name, version))
    box.recipe(pip=["alpha"])
    for is_cached in (False, True):
        said = box.run("create", "demo", "-v", code=5).stderr
        assert f"the lock has alpha 1.0, and its build gave {words}" in said
        assert ("was built before" in said) == is_cached
    assert not list(box.workspace.glob("envs/demo/*/current"))


@pytest.mark.parametrize(("version", "status"), [("0.0.0", 1), ("1.0.0", 0)])
def test_a_node_installs_only_the_locked_release(box, version, status):
    box.index.add_sdist("alpha", tree=misstated_tree("alpha", version))
    box.recipe(python="3.11", pip=["alpha"])
    done = finish_on_a_node(box)
    assert (done.returncode, "its build gave version" in done.stderr) == (status, bool(status))
    assert (box.current() / site_packages() / "alpha.py").exists() == (not status)


@pytest.mark.parametrize(("version", "code"), [("1.0+cpu", 0), ("0.0.0", 5)])
def test_an_sdist_that_is_named_by_url_may_add_a_local_version(box, version, code):
    file = box.index.add_sdist("alpha", tree=misstated_tree("alpha", version))
    box.recipe(pip=[f"alpha @ {box.server.url}/pypi/files/{file.name}"])
    assert f"its build gave version {version}" in box.run("create", "demo", code=code).stderr


def test_a_checkout_that_builds_another_version_is_a_warning(box):
    repository = box.path / "repository"
    repository.mkdir()
    tree = source_tree("alpha", "0.0.0")
    tree["pyproject.toml"] += '[project]\nname = "alpha"\nversion = "1.0"\n'
    del tree["PKG-INFO"]
    for name, text in tree.items():
        (repository / name).write_text(text)
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm first"
    subprocess.run(commit, shell=True, cwd=repository, check=True)
    box.recipe(pip=[f"alpha @ git+{repository.as_uri()}"])
    warnings = box.json("create", "demo")["warnings"]
    assert "the lock has alpha 1.0, and its build gave version 0.0.0" in warnings


def test_versions_are_equal_as_for_packaging():
    spellings = """1 1.0 v1.0.0 0!1.0 1!1.0 1.00 10 1.10 1.01 1.0.1 1.1 0 0.0.0 1.0a 1a0 1.0-alpha.1
        1.0A1 1.0b1 1.0c1 1.0rc1 1.0.post1 1.0-1 1.0rev1 1.0.dev0 1.0dev 1.0a1.dev2 1.0.post0.dev0
        1.0+a.1 1.0+A_01 1.0+a.1.0 1.0+cu118 1.0+g01 1.0+g1"""
    for one in spellings.split():
        for other in spellings.split():
            is_equal = version_parts(one) == version_parts(other)
            assert is_equal == (Version(one) == Version(other)), (one, other)
