import hashlib
import re
import shutil
import subprocess

import pytest

from tests.support.channel import Index, site_packages, source_tree, wheel
from tests.support.server import Server
from tests.support.tools import require


def imported(box, module):
    return box.run(
        "run", "demo", "--", "python", "-c", f"import {module}; print({module}.VERSION)"
    ).stdout.strip()


@pytest.mark.parametrize("extension", [".conda", ".tar.bz2"])
def test_what_conda_supplies_is_not_locked_twice(box, extension):
    files = {f"{site_packages()}/torch-2.0.dist-info/METADATA": ""}
    box.channel.add("flame", "2.0", ["python"], files=files, extension=extension)
    box.index.add("torch", "3.0", ["wheel-only"])
    box.index.add("wheel-only")
    box.index.add("trainer", "1.0", ["torch>=1"])
    box.index.add("trainer", "2.0", ["torch>=3"])
    box.recipe(dependencies=["flame"], pip=["trainer"])
    box.run("lock", "demo")
    assert box.versions() == {"flame": "2.0", "python": "3.11.0", "trainer": "1.0"}
    assert box.locked()["trainer"]["dependencies"] == {"torch": ">=1"}
    assert "trainer 1.0 -> flame 2.0" in box.run("why", "demo", "torch").stdout
    box.recipe(dependencies=["flame"], pip=["trainer==2.0"])
    said = box.run("lock", "demo", code=3).stderr
    assert "torch>=3" in said
    assert "conda supplies torch 2.0 (its package flame)" in said


def test_tags_and_markers_are_the_targets(box):
    needs = ['beta; platform_machine=="x86_64"', 'gamma; platform_machine=="ppc64le"']
    box.index.add("alpha", "1.0", needs, tag="cp311-cp311-manylinux_2_28_ppc64le")
    box.index.add("alpha", "1.0", needs, tag="cp311-cp311-manylinux_2_17_x86_64")
    box.index.add_sdist("alpha", "1.0", needs)
    box.index.add("beta")
    box.index.add("gamma", scripts=["gamma = gamma:main"])
    box.recipe(python="3.11", pip=["alpha"])
    said = box.run(
        "lock", "demo", "--target", "power9-v100", "--target", "power9-v100-rhel7"
    ).stderr
    new, old = box.locked(variant="*v100-py*"), box.locked(variant="*rhel7*")
    assert new.keys() == old.keys() == {"python", "alpha", "gamma"}
    assert new["alpha"]["url"].endswith("ppc64le.whl")
    assert old["alpha"]["url"].endswith(".tar.gz")
    assert "no wheel for ppc64le, glibc 2.17" in said
    created = box.json("create", "demo", "--target", "power9-v100-rhel7", "--foreign")
    assert "build alpha 1.0" in created["skipped"]
    assert f"{box.current()}/bin/python" in (box.current() / "bin/gamma").read_text()


def test_an_upper_bound_on_python_is_enforced(box):
    box.index.add("alpha", "1.0")
    box.index.add("alpha", "2.0", python=">=3.6,<3.10")
    box.recipe(pip=["alpha"])
    box.run("lock", "demo")
    assert box.versions()["alpha"] == "1.0"
    box.recipe(pip=["alpha==2.0"])
    assert "Requires-Python >=3.6,<3.10" in box.run("lock", "demo", code=3).stderr


def test_pip_options_extras_and_included_files(box):
    name, data = wheel("vendored", "1.0")
    box.write("recipes/wheels/README", "").with_name(name).write_bytes(data)
    box.write("recipes/more/requirements.txt", "vendored  # ours\n-c ../limits.txt\n")
    box.write("recipes/limits.txt", "beta<2\n")
    box.index.add("alpha", "2.0rc1", ['beta; extra=="fast"'], extras=["fast"])
    box.index.add("alpha", "1.0")
    direct = box.index.add("direct")
    for version in ("1.0", "2.0"):
        box.index.add("beta", version)
    url = f"{box.server.url}/pypi/files/{direct.name}"
    box.recipe(
        pip=["-r more/requirements.txt", "-f ./wheels", "--pre", "alpha[fast]", f"direct @ {url}"]
    )
    box.run("create", "demo")
    expected = {"alpha": "2.0rc1", "beta": "1.0", "vendored": "1.0", "direct": "1.0"}
    assert box.versions() == expected | {"python": "3.11.0"}
    assert box.locked()["vendored"]["hash"] == {"sha256": hashlib.sha256(data).hexdigest()}
    assert imported(box, "vendored") == "1.0"
    box.run("lock", "demo", "--check")


def test_a_pin_on_pip_itself_holds(box):
    for version in ("23.1", "24.0"):
        box.channel.add("pip", version, ["python"])
    box.index.add("alpha")
    box.recipe(dependencies=["pip=23.1"], pip=["alpha"])
    box.run("lock", "demo")
    assert box.versions()["pip"] == "23.1"


def test_pip_entries_stay_until_they_are_updated(box):
    box.index.add("base")
    box.index.add("alpha", "1.0", ["base"])
    box.recipe(pip=["alpha"])
    box.run("lock", "demo")
    for name, version in (("base", "2.0"), ("beta", "1.0")):
        box.index.add(name, version)
    box.index.add("alpha", "1.1", ["base"])
    box.recipe(pip=["alpha", "beta"])
    assert "needs beta" in box.run("lock", "demo", "--check", code=1).stderr
    assert [c["name"] for c in box.json("lock", "demo")["locks"][0]["changes"]] == ["beta"]
    assert [
        c["name"] for c in box.json("lock", "demo", "--update", "Alpha")["locks"][0]["changes"]
    ] == ["alpha"]
    box.recipe(pip=["alpha>=1", "beta"])
    box.run("lock", "demo", "--check")


def test_an_sdist_is_built_activated_and_from_locked_tools(box):
    box.channel.add("flame", depends=["python"], files={f"{site_packages()}/flame.py": ""})
    box.index.add("tool")
    check = "import flame, tool, os; assert os.environ['SEEN'] == 'yes', 'not seen'"
    box.index.add_sdist("alpha", build_requires=["tool"], on_build=check)
    keys = {"dependencies": ["flame"], "pip": ["alpha"], "build": {"alpha": {"isolation": False}}}
    box.recipe(**keys, activation={"env": {"SEEN": "yes"}})
    box.run("lock", "demo")
    box.server.faults["/simple/"] = [500] * 99
    box.run("create")
    good = box.current()
    assert imported(box, "alpha") == "1.0"
    assert not list(good.rglob("tool.py"))
    box.server.faults.clear()
    box.recipe(**keys, activation={"env": {"SEEN": "no"}})
    box.run("lock", "demo")
    assert "not seen" in box.json("create", code=5)["error"]["message"]
    assert box.current() == good


def test_a_git_branch_is_locked_to_its_commit(box):
    def git(*arguments):
        command = [require("git"), "-c", "user.name=t", "-c", "user.email=t@example.invalid"]
        return subprocess.check_output([*command, *arguments], cwd=repository, text=True).strip()

    def commit(version):
        for name, text in source_tree("alpha", version).items():
            (repository / name).write_text(text)
        git("add", ".")
        git("commit", "-qm", version)
        return git("rev-parse", "HEAD")

    repository = box.path / "repository"
    repository.mkdir()
    git("init", "-qb", "main")
    first = commit("1.0")
    box.index.add("beta")
    line = f"alpha @ git+{repository.as_uri()}@main"
    box.recipe(pip=[line])
    box.run("lock", "demo")
    second = commit("2.0")
    box.recipe(pip=[line, "beta"])
    box.run("lock", "demo")
    assert box.locked()["alpha"]["url"].endswith(f"@{first}")
    box.run("create")
    assert imported(box, "alpha") == "1.0"
    box.run("lock", "demo", "--update", "alpha")
    assert box.locked()["alpha"]["url"].endswith(f"@{second}")


def test_a_wheel_never_overwrites_a_conda_file(box):
    path = f"{site_packages()}/shared.py"
    box.channel.add("owner", files={path: "VERSION = 'conda'"})
    box.index.add("alpha", files={"shared.py": "VERSION = 'pip'"})
    box.recipe(dependencies=["owner"], pip=["alpha"])
    (finding,) = (
        r for r in box.json("create", "demo", code=1)["results"] if r["status"] == "failed"
    )
    assert (finding["path"], finding["owner"]) == (path, "owner")
    assert path in box.run("create", "--no-verify").stderr
    assert imported(box, "shared") == "conda"


NAMESPACE = "__path__ = __import__('pkgutil').extend_path(__path__, __name__)"


@pytest.mark.parametrize(
    ("shared", "condas", "wheels_code", "is_published"),
    [
        ("docs/conf.py", "", "", True),
        ("tests/__init__.py", "", "if False:\n import testsuite", True),
        ("LICENSE", "", "", True),
        ("backports/__init__.py", NAMESPACE, "import backports", True),
        ("helpers/__init__.py", "", "from helpers import x", False),
        ("owner/core.py", "", "", False),
        ("alpha/core.py", "", "", False),
        ("start.pth", "", "", False),
    ],
)
def test_only_a_shared_file_that_a_package_runs_stops_publication(
    box, shared, condas, wheels_code, is_published
):
    own = {"owner/__init__.py": "", shared: f"{condas}  # conda's"}
    box.channel.add("owner", files={f"{site_packages()}/{p}": text for p, text in own.items()})
    box.index.add("alpha", files={"alpha/__init__.py": wheels_code, shared: "# pip's"})
    box.recipe(dependencies=["owner"], pip=["alpha"])
    results = box.json("create", "demo", code=0 if is_published else 1)["results"]
    (finding,) = (result for result in results if result["path"].endswith(shared))
    assert finding["status"] == ("passed" if is_published else "failed")


def test_a_wheel_stays_inside_the_environment(box):
    box.index.add("alpha", files={"../../../../escaped.py": ""})
    box.recipe(pip=["alpha"])
    assert "outside" in box.run("create", "demo", code=5).stderr
    assert not list(box.path.rglob("escaped.py"))


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("sklearn", 3, "scikit-learn"),
        ("absent", 3, "absent"),
        ("alpha --hash=sha256:1234", 4, "--hash"),
    ],
)
def test_lines_that_cannot_be_met(box, line, code, words):
    box.index.add("alpha")
    box.recipe(pip=[line])
    assert words in box.run("lock", "demo", code=code).stderr


def test_a_portable_lock_finds_its_wheels_on_the_index(box):
    box.index.add("alpha")
    box.recipe(pip=["alpha"])
    box.run("lock", "demo", "--portable")
    assert box.locked()["alpha"]["url"].startswith("${ENVBUILD_PYPI_FILES}/")
    box.run("create", env={"ENVBUILD_CACHE_DIR": str(box.path / "empty")})
    assert imported(box, "alpha") == "1.0"


def test_secrets_neither_leak_nor_garble_names(box):
    private = Server(box.path / "private")
    private.credentials = "ci:hunter2"
    index = Index(private.root / "s3cr3t-path")
    index.add("scipy")
    direct = index.add("direct")
    base = private.url.replace("://", "://${NAME}:${WORD}@") + "/${WHERE}"
    box.recipe(
        pip=[f"--extra-index-url {base}/simple", "scipy", f"direct @ {base}/files/{direct.name}"]
    )
    env = {"NAME": "ci", "WORD": "hunter2", "WHERE": "s3cr3t-path"}
    box.run("lock", "demo", env=env)
    box.run("create", env=env | {"ENVBUILD_CACHE_DIR": str(box.cache / "cold")})
    private.stop()
    assert imported(box, "scipy") == imported(box, "direct") == "1.0"
    for file in (
        path for root in (box.workspace, box.cache) for path in root.rglob("*") if path.is_file()
    ):
        assert not re.search(b"hunter2|s3cr3t", file.read_bytes()), file


def test_other_bytes_under_a_locked_url_wait_for_an_update(box):
    url = f"{box.server.url}/pypi/files/{box.index.add('direct').name}"
    box.index.add("beta")
    box.recipe(pip=[f"direct @ {url}"])
    box.run("lock", "demo")
    box.index.add("direct", files={"other.py": ""})
    box.recipe(pip=[f"direct @ {url}", "beta"])
    assert [c["name"] for c in box.json("lock", "demo")["locks"][0]["changes"]] == ["beta"]
    assert "rehashed" in box.run("lock", "demo", "--update", "direct").stdout


@pytest.mark.parametrize("is_asked_for", [True, False])
def test_a_rebuild_on_another_index_never_mixes_with_the_locked_file(box, is_asked_for):
    private, extra = Index(box.served / "own"), f"--extra-index-url {box.server.url}/own/simple"
    box.index.add("alpha")
    box.index.add("beta")
    box.recipe(pip=["alpha"] if is_asked_for else [extra, "alpha"])
    box.run("lock", "demo")
    for index in (box.index, private):  # So that they hold one project.
        index.add("alpha", "0.1")
    private.add("alpha", files={"alpha.py": "VERSION = 'rebuilt'"})
    box.recipe(pip=[extra, "alpha", "beta"])
    assert ("rehashed" in box.run("lock", "demo").stdout) == is_asked_for
    assert ("/own/" in box.locked()["alpha"]["url"]) == is_asked_for
    shutil.rmtree(box.cache)
    box.run("create")
    assert imported(box, "alpha") == ("rebuilt" if is_asked_for else "1.0")


def test_what_cannot_be_honoured_is_said(box):
    box.channel.add("alpha", depends=["python"])
    box.recipe(dependencies=["alpha"], pip=["alpha[fast]"])
    assert "extra 'fast' adds nothing" in box.run("create", "demo").stderr


def test_a_portable_lock_with_a_vendored_wheel_moves_with_its_workspace(box):
    name, data = wheel("vendored")
    box.write("wheels/README", "").with_name(name).write_bytes(data)
    box.recipe(pip=[f"../wheels/{name}"])
    box.run("lock", "demo", "--portable")
    box.workspace = box.workspace.rename(box.path / "moved")
    box.run("create", "demo", env={"ENVBUILD_CACHE_DIR": str(box.path / "cold")})
    assert imported(box, "vendored") == "1.0"


def test_a_failure_of_pip_recommends_no_other_variant(box):
    box.channel.add_python("3.10.0")
    box.recipe(python=["3.11", "3.10"], pip=["absent"])
    assert "do solve" not in box.run("lock", "demo", code=3).stderr


def test_an_offline_miss_does_not_recommend_offline(box):
    box.recipe(python="3.11")
    box.run("lock", "demo")
    box.index.add("alpha")
    box.recipe(python="3.11", pip=["alpha"])
    assert "without --offline" in box.json("lock", "demo", "--offline", code=4)["error"]["hint"]


def test_the_wheel_returns_when_no_binary_is_removed(box):
    box.index.add("alpha")
    box.index.add_sdist("alpha")
    box.recipe(pip=["alpha", "--no-binary alpha"])
    assert "asks for its source" in box.run("lock", "demo").stderr
    assert box.locked()["alpha"]["url"].endswith(".tar.gz")
    box.recipe(pip=["alpha"])
    box.run("lock", "demo")
    assert box.locked()["alpha"]["url"].endswith(".whl")


@pytest.fixture
def tooled(box):
    """Python brings pip, and pip brings packaging."""
    box.channel.add("pip", "24.0", ["python", "packaging"])
    box.channel.add("helper")
    for version, needs in (("23.2", ["python", "helper"]), ("26.0", ["python"])):
        box.channel.add("packaging", version, needs)
        box.index.add("packaging", version)
    box.index.add("alpha", "1.0", ["packaging"])
    box.index.add("alpha", "2.0", ["packaging<24"])
    return box


@pytest.mark.parametrize("lines", [["alpha"], ["alpha==2.0"], ["alpha", "packaging==23.2"]])
def test_pythons_own_tools_make_room_for_pip_packages(tooled, lines):
    tooled.recipe(pip=lines)
    tooled.run("lock", "demo")
    assert (tooled.versions()["alpha"], tooled.versions()["packaging"]) == ("2.0", "23.2")
    assert tooled.locked()["packaging"]["manager"] == "conda"
    tooled.run("lock", "demo", "--check")
    assert tooled.json("lock", "demo", "--update")["locks"][0]["status"] == "unchanged"


def test_a_tool_stays_where_a_conda_package_needs_it(tooled):
    tooled.channel.add("flame", "1.0")
    tooled.channel.add("flame", "2.0", ["packaging >=26"])
    tooled.recipe(dependencies=["flame"], pip=["alpha"])
    tooled.run("lock", "demo")
    assert (tooled.versions()["flame"], tooled.versions()["alpha"]) == ("2.0", "1.0")
    tooled.recipe(dependencies=["flame=2"], pip=["alpha==2.0"])
    assert "packaging that you need" in tooled.json("lock", "demo", code=3)["error"]["hint"]
