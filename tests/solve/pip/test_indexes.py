"""What indexes, requirement files and targets may hold."""

import pytest

from tests.support.channel import Index

pytestmark = pytest.mark.thorough


def test_a_condition_that_only_old_pips_read_is_let_pass(box):
    box.index.add("frames", "0.24", ["zones (>=2011k)", "dates (>=2.5,<3)", "absent; extra=='x'"])
    box.index.add("user", "1.0", ["frames==0.24"])
    box.index.add("zones", "2020.1")
    for version in ("2.6", "3.0"):
        box.index.add("dates", version)
    box.recipe(pip=["user"])
    box.run("lock", "demo")
    assert (box.versions()["zones"], box.versions()["dates"]) == ("2020.1", "2.6")


def test_a_limit_that_comes_through_an_extra_is_locked(box):
    needs = ["low>=1", "low<2; extra=='x-y'", "low<1; extra=='z'", "mid[x-y]; extra=='all'"]
    box.index.add("mid", requires=needs, extras=["x-y", "z", "all"])
    box.index.add("top", requires=["mid[all]"])
    box.index.add("low", "1.5")
    box.recipe(pip=["top"])
    box.run("lock", "demo")
    assert box.locked()["mid"]["dependencies"] == {"low": "<2,>=1"}
    assert "mid 1.0 needs low<2,>=1" in box.run("why", "demo", "low").stdout


def test_wheels_are_judged_by_the_exact_glibc(box):
    for version, minor in (("1.0", 17), ("2.0", 27), ("3.0", 28)):
        box.index.add("alpha", version, tag=f"cp311-cp311-manylinux_2_{minor}_x86_64")
    box.targets(old={"arch": "x86_64", "glibc": "2.27"})
    box.recipe(python="3.11", pip=["alpha"])
    box.run("lock", "demo", "--target", "old")
    assert box.versions()["alpha"] == "2.0"
    box.recipe(python="3.11", pip=["alpha==3.0"])
    assert "no file for x86_64" in box.run("lock", "demo", "--target", "old", code=3).stderr


def test_a_glibc_that_uv_does_not_know_is_named(box):
    box.index.add("alpha", tag="py3-none-manylinux_2_41_x86_64")
    box.targets(new={"arch": "x86_64", "glibc": "2.41"})
    box.recipe(pip=["alpha"])
    assert "newer than 2.40" in box.run("lock", "demo", "--target", "new", code=3).stderr
    box.index.add_sdist("alpha")
    assert "newer than 2.40" in box.run("lock", "demo", "--target", "new").stderr


def test_a_free_threaded_python_takes_its_own_wheels(sandbox):
    sandbox.channel.add("python", "3.13.0", build="h_0_cp313t")
    needs = ["beta[x]; sys_platform=='linux'", "absent; os_name=='nt' or python_version>'3.13'"]
    for version, abi in (("1.0", "cp313"), ("1.0", "cp313t"), ("2.0", "cp313"), ("3.0", "abi3")):
        sandbox.index.add("alpha", version, needs, tag=f"cp313-{abi}-manylinux_2_17_x86_64")
    sandbox.index.add("alpha", "4.0", tag="cp313-cp313t-manylinux_2_17_aarch64")
    sandbox.index.add("beta", extras=["x"])
    (sandbox.home / ".config/uv").mkdir(parents=True)
    (sandbox.home / ".config/uv/uv.toml").write_text("no-index = true")
    sandbox.recipe(dependencies=["python"], pip=["alpha"])
    sandbox.run("lock", "demo")
    assert sandbox.locked()["alpha"]["url"].endswith("1.0-cp313-cp313t-manylinux_2_17_x86_64.whl")
    assert sandbox.locked()["alpha"]["dependencies"] == {"beta": "*"}
    sandbox.recipe(dependencies=["python"], pip=["alpha==2.0"])
    assert "free-threaded" in sandbox.run("lock", "demo", code=3).stderr


def test_variables_in_a_requirements_file_are_filled_in(box):
    for version in ("1.0", "2.0"):
        box.index.add("beta", version)
    box.write("recipes/requirements.txt", "beta==${BV}\n")
    box.recipe(pip=["-r requirements.txt"])
    assert "$BV" in box.run("lock", "demo", code=2).stderr
    box.run("lock", "demo", env={"BV": "1.0"})
    assert box.versions()["beta"] == "1.0"


def test_a_newer_version_on_a_later_index_is_mentioned(box):
    Index(box.served / "own").add("foo", "1.0")
    for version in ("1.0", "2.0"):
        box.index.add("foo", version)
    extra = f"--extra-index-url {box.server.url}/own/simple"
    box.recipe(pip=[extra, "foo"])
    assert "passed over the newer foo 2.0" in box.run("lock", "demo").stderr
    assert box.versions()["foo"] == "1.0"
    box.recipe(pip=[extra, "foo<2"])
    assert "passed over" not in box.run("lock", "demo", "--update").stderr


@pytest.mark.parametrize("line", ["alpha", "alpha==1.0"])
def test_a_yanked_release_is_kept_with_a_warning(box, line):
    box.index.add("alpha")
    box.index.add("beta")
    box.recipe(pip=[line])
    assert box.json("lock", "demo")["warnings"] == []
    page = box.index.path / "simple/alpha/index.html"
    page.write_text(page.read_text().replace("<a ", '<a data-yanked="eats data" '))
    box.index.add("alpha", "2.0")
    box.recipe(pip=[line, "beta"])
    assert box.json("lock", "demo")["warnings"] == [
        "alpha 1.0 was yanked from its index: eats data"
    ]
    assert box.versions()["alpha"] == "1.0"


@pytest.mark.parametrize("has_older", [False, True])
def test_a_yanked_release_does_not_stop_an_update_of_another(box, has_older):
    box.index.add("alpha")
    box.index.add("beta")
    box.recipe(pip=["alpha", "beta"])
    box.run("lock", "demo")
    page = box.index.path / "simple/alpha/index.html"
    page.write_text(page.read_text().replace("<a ", '<a data-yanked="eats data" '))
    if has_older:
        box.index.add("alpha", "0.9")
    box.index.add("beta", "2.0", ["alpha>=1"])
    assert "alpha 1.0 was yanked" in box.run("lock", "demo", "--update", "beta").stderr
    assert (box.versions()["alpha"], box.versions()["beta"]) == ("1.0", "2.0")


@pytest.mark.parametrize("faults", [[503, 502, 500], [429] * 7])
def test_a_failing_index_is_waited_for(box, faults):
    box.index.add("alpha")
    box.recipe(python="3.11", pip=["alpha"])
    box.server.faults["/simple/alpha"] = list(faults)
    box.run("lock", "demo")
    assert box.server.faults["/simple/alpha"] == []


def test_another_python_than_cpython_is_refused(sandbox):
    sandbox.channel.add("python", "3.9.18", build="1_73_pypy")
    sandbox.index.add("alpha", tag="cp39-cp39-manylinux2014_x86_64")
    sandbox.recipe(pip=["alpha"])
    assert "PyPy" in sandbox.run("lock", "demo", code=3).stderr


@pytest.fixture
def gpu(box):
    box.index.add("nvidia-cuda-runtime", "13.0.96")
    box.index.add("nvidia-cudnn-cu13", "9.13")
    box.index.add("nvidia-cudnn-cu12", "9.10")
    box.index.add("flame", "2.8", ["nvidia-cudnn-cu12"])
    box.index.add("flame", "2.9+cu130")
    box.index.add("flame", "3.0", ["nvidia-cudnn-cu13"])
    box.targets(node={"arch": "x86_64", "cuda_driver": "12.2", "gpus": ["a100"]})
    return box


def test_wheels_are_held_to_the_driver(gpu):
    gpu.recipe(cuda=["12.6"], pip=["flame"])
    assert "passed over" in gpu.run("lock", "demo", "--target", "node").stderr
    assert gpu.versions()["flame"] == "2.8"
    for line in ("nvidia-cuda-runtime>=13", "flame==3.0"):
        gpu.recipe(cuda=["12.6"], pip=[line])
        said = gpu.run("lock", "demo", "--target", "node", code=3).stderr
        assert "CUDA 13" in said and "needs a newer driver" in said


def test_in_a_cpu_variant_gpu_wheels_are_a_warning(gpu):
    gpu.recipe(cuda="none", pip=["flame"])
    (warning,) = gpu.json("lock", "demo", "--target", "node")["warnings"]
    assert "is for CPUs" in warning and "CUDA 13 (nvidia-cudnn-cu13 9.13)" in warning
    assert gpu.versions()["flame"] == "3.0"
