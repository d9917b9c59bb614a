"""Building pip packages from source."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.channel import site_packages, source_tree

pytestmark = pytest.mark.thorough

REPORT = """
import importlib.util, json, os, subprocess, sys
def sees(name):
    child = subprocess.run([sys.executable, "-c", "import " + name], capture_output=True)
    return [importlib.util.find_spec(name) is not None, child.returncode == 0]
report = {{"env": dict(os.environ), "settings": config_settings}}
report["sees"] = {{name: sees(name) for name in ("flame", "helper", "tool", "late")}}
with open({file!r}, "a") as file:
    file.write(json.dumps(report) + "\\n")
"""


class Builds:
    """Adds the sdist `alpha`, and tells what each of its builds saw."""

    def __init__(self, box):
        self.box, self._file = box, box.path / "builds.jsonl"
        self._file.touch()

    def add(self, *, late="[]", **options):
        tree = source_tree("alpha", **options)
        report = REPORT.format(file=str(self._file))
        tree["backend.py"] += (
            "build = build_wheel\n"
            "def build_wheel(directory, config_settings=None, metadata_directory=None):\n"
            f"    exec({report!r}, dict(config_settings=config_settings))\n"
            "    return build(directory)\n"
            "def get_requires_for_build_wheel(config_settings=None):\n"
            f"    return {late}\n"
        )
        self.box.index.add_sdist("alpha", tree=tree)

    def create(self, name="demo", *options, env=None, **keys):
        self.box.recipe(name, **{"python": "3.11", "pip": ["alpha"]} | keys)
        self.box.run("create", name, *options, env=env)
        return self.seen

    @property
    def seen(self):
        return [json.loads(line) for line in self._file.read_text().splitlines()]


@pytest.fixture
def builds(sandbox):
    sandbox.channel.add_python()
    for name, needs in (("flame", ["helper"]), ("helper", [])):
        files = {f"{name}.py": "", f"{name}-1.0.dist-info/METADATA": ""}
        files = {f"{site_packages()}/{path}": text for path, text in files.items()}
        sandbox.channel.add(name, depends=["python", *needs], files=files)
    sandbox.index.add("tool")
    sandbox.index.add("late")
    return Builds(sandbox)


def visible(report):
    assert all(here == in_child for here, in_child in report["sees"].values())
    return {name for name, (here, _) in report["sees"].items() if here}


def test_settings_reach_the_build_and_the_admins_shell_does_not(builds):
    builds.add()
    settings = {"env": {"FAST": "it's $1", "ROOT": "${CONDA_PREFIX}/x"}, "requires": ["tool"]}
    settings["env"]["MPI"] = "${MPI_HOME:-${CONDA_PREFIX}/mpi}"
    settings["config_settings"] = {"flags": ["-a", "-b"]}
    shell = {"CFLAGS": "-Omine", "MINE": "1", "PATH": f"/mine:{builds.box.env['PATH']}"}
    (seen,) = builds.create(
        build={"Alpha": settings}, pip=["alpha --config-settings=mode=fast"], env=shell
    )
    assert seen["settings"] == {"flags": ["-a", "-b"], "mode": "fast"}
    assert (seen["env"]["FAST"], seen["env"]["ROOT"]) == ("it's $1", f"{builds.box.current()}/x")
    assert seen["env"]["MPI"] == f"{builds.box.current()}/mpi"
    assert "MINE" not in seen["env"] and "mine" not in str(seen["env"])
    assert visible(seen) == {"tool"}
    assert "FAST" not in builds.box.run("run", "demo", "--", "env").stdout


def test_a_variable_with_no_value_fails_the_build_and_not_the_lock(builds):
    box = builds.box
    builds.add(late="['late']")
    box.recipe(pip=["alpha"], build={"alpha": {"env": {"MPI_DIR": "${MPI_HOME}/lib"}}})
    error = box.json("create", "demo", env={"MPI_HOME": "/admins"}, code=5)["error"]
    assert "MPI_DIR needs ${MPI_HOME}" in error["message"] and builds.seen == []
    assert "late-1.0" in (box.lock_directory() / "stack.json").read_text()


@pytest.mark.parametrize(
    ("settings", "seen"),
    [
        ({}, set()),
        ({"requires": ["flame"]}, {"flame", "helper"}),
        ({"isolation": False}, {"flame", "helper"}),
    ],
)
def test_what_a_build_sees_of_the_environment(builds, settings, seen):
    builds.add()
    (report,) = builds.create(dependencies=["flame"], build={"alpha": settings})
    assert visible(report) == seen


def test_late_requirements_are_locked_and_mirrored(builds):
    box = builds.box
    builds.add(build_requires=["tool"], late="['late' * bool(__import__('tool'))]")
    box.recipe(python="3.11", pip=["alpha"])
    box.run("lock", "demo")
    box.run("mirror", "demo", "-o", box.path / "mirror")
    box.server.stop()
    shutil.rmtree(box.cache)
    box.run("create", "demo", "--offline", "--channels", box.path / "mirror/channels.yaml")
    assert visible(builds.seen[0]) == {"tool", "late"}
    assert not list(box.current().rglob("late.py"))


def test_a_late_requirement_that_locking_could_not_learn_is_named(builds):
    builds.add(late="['late'] if 'CONDA_PREFIX' in os.environ else []", on_build="import late")
    builds.box.recipe(pip=["alpha"])
    hint = builds.box.json("create", "demo", code=5)["error"]["hint"]
    assert "late: add that to `build.alpha.requires`" in hint


def test_a_wheel_is_built_again_only_for_what_could_shape_it(builds):
    builds.add()
    builds.box.channel.add("library", files={"include/library.h": ""})
    assert len(builds.create("first")) == 1
    assert len(builds.create("pure", dependencies=["flame"], pip=["alpha", "tool"])) == 1
    assert len(builds.create("headers", dependencies=["library"])) == 2
    assert len(builds.create("settings", build={"alpha": {"env": {"A": "1"}}})) == 3
    targets = builds.box.targets(new={"arch": "x86_64", "cpu": "x86-64"})
    assert len(builds.create("first", "--target", "new")) == 4
    targets.unlink()
    unisolated = {"alpha": {"isolation": False}}
    assert len(builds.create("open", build=unisolated)) == 5
    assert len(builds.create("fuller", dependencies=["flame"], build=unisolated)) == 6


def test_a_damaged_wheel_in_the_cache_is_built_again(builds):
    builds.add()
    builds.create("first")
    (wheel,) = builds.box.cache.glob("builds/*/*/*.whl")
    wheel.write_bytes(b"damaged")
    assert len(builds.create("second")) == 2


def test_a_failed_build_keeps_its_log_and_publishes_nothing(builds):
    builds.add(on_build="print('the', 'start', '\\n' * 50, flush=True); import flame")
    builds.box.recipe(dependencies=["flame"], pip=["alpha"])
    error = builds.box.json("create", "demo", code=5)["error"]
    assert "No module named 'flame'" in error["message"] and "the start" not in error["message"]
    assert "isolation: false" in error["hint"]
    assert "the start" in Path(error["message"].split()[-1]).read_text()
    assert not list(builds.box.workspace.rglob("current"))


def test_a_source_that_imports_the_environment_is_locked_by_what_it_states(builds):
    box, tree = builds.box, source_tree("alpha")
    tree["backend.py"] = "import flame\n" + tree["backend.py"]
    tree["PKG-INFO"] = "Metadata-Version: 1.1\nName: alpha\nVersion: 1.0\n"
    tree["alpha.egg-info/requires.txt"] = "tool\n\n[more]\nabsent\n"
    box.index.add_sdist("alpha", tree=tree)
    box.recipe(dependencies=["flame"], pip=["alpha"])
    assert "isolation: false" in box.json("lock", "demo", code=3)["error"]["hint"]
    builds.create(dependencies=["flame"], build={"alpha": {"isolation": False}})
    assert box.locked()["alpha"]["dependencies"] == {"tool": "*"}
    box.run("run", "demo", "--", "python", "-c", "import alpha, tool")


def test_a_git_source_that_imports_the_environment_is_locked_too(builds):
    repository, tree = builds.box.path / "repository", source_tree("alpha")
    repository.mkdir()
    tree["backend.py"] = "import flame\n" + tree["backend.py"]
    tree["setup.py"] = "setup(name='alpha', version='1.0', install_requires=['tool'])"
    for name in tree.keys() - {"PKG-INFO"}:
        (repository / name).write_text(tree[name])
    for command in ("init -q", "add .", "-c user.name=t -c user.email=t@t.invalid commit -qm t"):
        subprocess.run(["git", *command.split()], cwd=repository, check=True)
    pip = [f"alpha @ git+{repository.as_uri()}"]
    builds.create(dependencies=["flame"], pip=pip, build={"alpha": {"isolation": False}})
    assert builds.box.versions().items() >= {"alpha": "1.0", "tool": "1.0"}.items()


def test_finish_sh_builds_with_the_settings_and_without_the_admins_shell(builds):
    box = builds.box
    box.channel.add("pip", files={f"{site_packages()}/pip.py": ""})
    box.targets(future={"arch": "x86_64", "glibc": "2.99"})
    builds.add()
    keys = {
        "dependencies": ["flame"],
        "build": {"alpha": {"env": {"A": "1"}, "requires": ["helper"]}},
    }
    assert builds.create("demo", "--target", "future", "--foreign", **keys) == []
    script = box.current() / ".envbuild/finish.sh"
    subprocess.run(["sh", script], env=box.env | {"MINE": "1"}, check=True)
    (seen,) = builds.seen
    assert (seen["env"]["A"], "MINE" in seen["env"], visible(seen)) == ("1", False, {"helper"})


@pytest.mark.parametrize("build", [{"a>1": {}}, {"a": {"requires": ["b=1"]}}, {"a": {}, "A": {}}])
def test_bad_settings_are_refused(sandbox, build):
    sandbox.recipe(pip=["a"], build=build)
    assert "demo.yaml:" in sandbox.run("lock", "demo", code=2).stderr
