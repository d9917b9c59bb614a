"""Sources that a GPU variant builds on a host with no GPU."""

import json
import subprocess
import zipfile

import pytest

from envbuild.knowledge.accelerators import Vendor
from envbuild.knowledge.gpu_builds import TOOLCHAINS
from envbuild.util.gpu_code_guard import judge_wheel
from tests.support.channel import script, site_packages, source_tree

CPU_CODE = b"\x7fELF and no kernel"
CUDA_CODE = b"\x7fELF\0.nv_fatbin\0"
VARIANTS = {
    "a100": {"cuda": "12.6"},
    "mi250x": {"rocm": "6.4"},
    "max1550": {"xpu": True},
}


@pytest.mark.parametrize(
    ("vendor", "kernel", "files", "verdict"),
    [
        ("nvidia", "csrc/a.cu", {"a.so": CPU_CODE}, "refused"),
        ("nvidia", "csrc/a.cu", {"a.so": CPU_CODE, "a.py": b".nv_fatbin"}, "refused"),
        ("amd", "csrc/a.cu", {"a.so": CUDA_CODE}, "refused"),
        ("nvidia", "csrc/a.cu", {"a.so": CPU_CODE, "b.so": CUDA_CODE}, "fine"),
        ("amd", "csrc/a.cu", {"a.so": b"\x7fELF\0.hip_fatbin\0"}, "fine"),
        ("nvidia", "csrc/a.cu", {"a.so": CPU_CODE, "a.ptx": b""}, "fine"),
        ("nvidia", "csrc/a.cu", {"a.py": b""}, "fine"),
        ("nvidia", "csrc/a.cu", {"a.so": CPU_CODE, "alpha/ops/a.cu": b""}, "warned"),
        ("nvidia", "vendor/ggml/a.cu", {"a.so": CPU_CODE}, "warned"),
    ],
)
def test_which_wheels_lack_their_gpu_code(tmp_path, vendor, kernel, files, verdict):
    with zipfile.ZipFile(tmp_path / "a.whl", "w") as wheel:
        for name, data in files.items():
            wheel.writestr(name, data)
    verdicts = {"refused": (kernel, True), "warned": (kernel, False), "fine": ("", False)}
    toolchain = TOOLCHAINS[Vendor(vendor)]._asdict()
    assert judge_wheel(str(tmp_path / "a.whl"), [kernel], toolchain) == verdicts[verdict]


class GpuSite:
    def __init__(self, box):
        self.box, self._file = box, box.path / "variables.json"
        box.channel.add_python()
        box.targets(
            **{gpu: {"arch": "x86_64", "gpus": [gpu]} for gpu in VARIANTS},
            none={"arch": "x86_64", "gpus": []},
            future={"arch": "x86_64", "gpus": ["mi250x"], "glibc": "2.99"},
        )

    def add(self, kernel=None, on_build=""):
        """Add the sdist `alpha`. With a `kernel`, its wheel has compiled code for CPUs alone."""
        report = f"import json; json.dump(dict(os.environ), open({str(self._file)!r}, 'w'))\n"
        files = {"alpha.py": "", "_alpha.a": b"!<arch>\n"} if kernel else None
        tree = source_tree("alpha", on_build=report + on_build, files=files)
        self.box.index.add_sdist("alpha", tree=tree | ({kernel: ""} if kernel else {}))

    def create(self, target, *options, code=0, **keys):
        stated = {"python": "3.11", "pip": ["alpha"]} | VARIANTS.get(target, {"rocm": "6.4"})
        self.box.recipe(**stated | keys)
        self.box.run("lock", "demo", "--target", target)
        arguments = ["create", "demo", "--target", target, "--no-verify", *options]
        return self.box.json(*arguments, code=code)

    @property
    def seen(self):
        return json.loads(self._file.read_text())


@pytest.fixture
def site(sandbox):
    return GpuSite(sandbox)


@pytest.mark.parametrize(
    ("target", "variables"),
    [
        ("a100", {"FORCE_CUDA": "1", "TORCH_CUDA_ARCH_LIST": "8.0", "CUDAARCHS": "80"}),
        ("mi250x", {"FORCE_CUDA": "1", "PYTORCH_ROCM_ARCH": "gfx90a", "CUDAARCHS": None}),
        ("max1550", {"FORCE_XPU": "1", "TORCH_XPU_ARCH_LIST": "pvc", "FORCE_CUDA": None}),
        ("none", {"FORCE_CUDA": None}),
    ],
)
def test_a_build_is_told_to_compile_for_the_targets_gpus(site, target, variables):
    site.add()
    site.create(target)
    assert {name: site.seen.get(name) for name in variables} == variables


@pytest.mark.parametrize("key", ["build", "activation"])
def test_the_recipe_has_the_last_word(site, key):
    site.add("csrc/scatter.cu")
    settings = {"env": {"FORCE_CUDA": "0", "PYTORCH_ROCM_ARCH": "gfx942"}}
    created = site.create("mi250x", **{key: {"alpha": settings} if key == "build" else settings})
    assert site.seen.items() >= settings["env"].items() and "kernels" not in str(created)


def test_a_wheel_that_left_its_kernels_out_is_not_published(site):
    site.add("csrc/scatter.cu")
    for _ in range(2):  # Nor does it come back from the cache.
        error = site.create("mi250x", code=5, build={"alpha": {"env": {"PATH": "/none"}}})["error"]
    assert "such as csrc/scatter.cu, and its wheel has no code for ROCm 6.4" in error["message"]
    assert "found no hipcc" in error["hint"] and 'alpha.env: {FORCE_CUDA: "0"}' in error["hint"]
    assert not list(site.box.workspace.rglob("current"))


@pytest.mark.parametrize("has_nvcc", [False, True])
def test_a_failed_build_says_whether_it_had_the_compiler(site, has_nvcc):
    site.add(on_build="raise OSError('CUDA_HOME environment variable is not set')")
    site.box.channel.add("toolkit", files={"cuda/bin/nvcc": script("")} if has_nvcc else {"a": ""})
    env = {"PATH": "/none", "CUDA_HOME": "${CONDA_PREFIX}/cuda"}
    keys = {"dependencies": ["toolkit"], "build": {"alpha": {"env": env}}}
    hint = site.create("a100", code=5, **keys)["error"]["hint"]
    assert "cuda-nvcc" in hint and ("found no nvcc" in hint) != has_nvcc


def test_another_failure_is_not_put_down_to_gpus(site):
    site.add(on_build="raise ValueError(os.getcwd())")
    assert not site.create("a100", code=5)["error"].get("hint")


@pytest.mark.parametrize(("kernel", "warns"), [("third_party/a.cu", True), ("tests/a.cu", False)])
def test_kernels_that_are_not_the_projects_own_do_not_stop_it(site, kernel, warns):
    site.add(kernel)
    for description in ("built", "from the cache"):
        created = site.create("a100", "--prefix", site.box.path / description.split()[0])
        assert (kernel in str(created.get("warnings"))) == warns


def test_finish_sh_refuses_such_a_wheel_too(site):
    site.box.channel.add("pip", files={f"{site_packages()}/pip.py": ""})
    site.add("csrc/scatter.hip")
    site.create("future", "--foreign")
    argv = ["sh", site.box.current() / ".envbuild/finish.sh"]
    done = subprocess.run(argv, env=site.box.env, capture_output=True, text=True)
    said = done.stdout + done.stderr
    assert done.returncode and "has no code for ROCm 6.4\nhint: code for ROCm" in said


def test_in_a_layer_the_users_own_variable_turns_gpu_code_off(site):
    box = site.box
    site.add("csrc/scatter.cu")
    site.create("mi250x", pip=[])
    extend = ["extend", box.current(), box.home / "layer", "--pip", "alpha"]
    assert "`extend` with FORCE_CUDA=0" in box.json(*extend, code=5)["error"]["hint"]
    assert (site.seen["FORCE_CUDA"], site.seen["PYTORCH_ROCM_ARCH"]) == ("1", "gfx90a")
    box.run(*extend, env={"FORCE_CUDA": "0"})
    assert site.seen["FORCE_CUDA"] == "0"


def test_an_editable_project_is_built_for_the_gpus_too(site):
    box = site.box
    site.create("a100", pip=[])
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    box.write("mine/pyproject.toml", system)
    box.write("mine/backend.py", "import os; exit('no nvcc for ' + os.environ['FORCE_CUDA'])")
    extend = ["extend", box.current(), box.home / "layer", "-e", box.workspace / "mine"]
    error = box.json(*extend, code=5)["error"]
    assert "no nvcc for 1" in error["message"] and "FORCE_CUDA=0" in error["hint"]
