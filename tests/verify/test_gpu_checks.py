"""The static checks `cuda` and `rocm`, where they judge by vendor or by framework."""

import pytest

from envbuild.knowledge.gpu_wheels import wheel_framework
from envbuild.prefix import Prefix
from envbuild.util import host
from envbuild.verify.subject import Subject
from tests.support.gpu_sections import bundle, fatbin
from tests.verify.planted import SITE, Compiler, having, only

BESIDE = "-Wl,-rpath,$ORIGIN"


@pytest.fixture
def cc(tmp_path):
    return Compiler(host.arch(), tmp_path / "build")


def findings(env):
    return [r for r in env.check(runtime=False) if r.check in ("cuda", "rocm")]


def verdicts(env):
    return [(result.check, result.status) for result in findings(env)]


@pytest.mark.parametrize(
    ("code", "gpu", "status", "said"),
    [
        ("gfx908 gfx90a", "gfx90a", "passed", "1 ROCm file with native code for the MI250X"),
        ("gfx90a:xnack- gfx90a:xnack+", "gfx90a", "passed", "native"),
        ("gfx9-4-generic", "gfx950", "passed", "native"),
        ("gfx90a:xnack+", "gfx90a", "warning", "only in the mode xnack+"),
        ("gfx90a amdgcnspirv", "gfx942", "warning", "only SPIR-V"),
        ("gfx1030 gfx90a:xnack-", "gfx942", "failed", "(gfx942): it has gfx90a:xnack-, gfx1030"),
        ("gfx9-generic", "gfx90a", "failed", "no code"),
    ],
)
def test_amd_s_code_must_serve_the_target(env, cc, code, gpu, status, said):
    env.add("alpha", {"lib/libgpu.so": cc.built_for(code)})
    env.aim_at(gpus=(gpu,))
    (result,) = findings(env)
    assert (result.check, result.status) == ("rocm", status)
    assert said in result.message


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [
        (("7.0",), [("cuda", "passed")]),
        (("gfx90a",), [("rocm", "passed")]),
        (("pvc",), []),
        ((), []),
        (None, [("cuda", "skipped"), ("rocm", "skipped")]),
    ],
)
def test_only_the_code_of_the_target_s_vendor_is_judged(env, cc, gpus, expected):
    env.add("alpha", {"lib/liba.so": cc.built_for("sm_70"), "lib/libb.so": cc.built_for("gfx90a")})
    env.make_variant("cuda12.6")
    env.aim_at(gpus=gpus)
    assert verdicts(env) == expected


def test_a_finding_of_rocm_stops_create_unless_it_is_waived(sandbox, cc):
    library = cc.holding(".hip_fatbin", bundle("gfx90a"))
    sandbox.channel.add("alpha", files={"lib/libgpu.so": library})
    sandbox.targets(amd={"arch": "x86_64", "gpus": ["mi300x"]})
    recipe = {"dependencies": ["alpha"], "rocm": "6.4"}
    sandbox.recipe(**recipe)
    done = sandbox.run("create", "demo", "--target", "amd", code=1)
    assert "no code for the MI300" in " ".join((done.stdout + done.stderr).split())
    sandbox.recipe(**recipe, checks={"waive": [{"check": "rocm", "reason": "it is not used"}]})
    sandbox.run("lock", "demo", "--target", "amd")
    sandbox.run("create", "demo", "--target", "amd")


@pytest.mark.parametrize(
    ("variant", "fails"), [("cuda13", True), ("cuda12", False), ("xpu", False)]
)
def test_a_cuda_that_only_wheels_show_may_have_dropped_the_gpu(env, variant, fails):
    env.make_variant(variant, is_named_by_wheels=True)
    env.aim_at(gpus=("7.0",))
    assert verdicts(env) == [("cuda", "failed")] * fails


@pytest.mark.parametrize(
    ("variant", "gpus", "is_needed"),
    [("cuda12", ("8.0",), True), ("cuda12", ("gfx90a",), False), ("rocm6.4", None, False)],
)
def test_deepspeed_needs_nvcc_only_for_nvidia_s_gpus(env, variant, gpus, is_needed):
    env.add("deepspeed")
    env.make_variant(variant, is_named_by_wheels=True)
    env.aim_at(gpus=gpus)
    assert bool(having(env.check(runtime=False), "warning", "nvcc")) == is_needed


@pytest.mark.parametrize(
    ("driver", "symbol"),
    [
        ("libdrm_amdgpu.so.1", "amdgpu_device_initialize"),
        ("libdrm.so.2", "drmOpen"),
        ("libze_loader.so.1", "zeInit"),
    ],
)
def test_every_vendor_s_driver_is_the_node_s(env, cc, driver, symbol):
    cc.library(driver)
    extension = cc.extension("fast", driver, source=f"void {symbol}(void);", calls=f"{symbol}()")
    env.add("alpha", {f"{SITE}/fast.so": extension})
    env.require(imports=("fast",))
    assert not having(env.check(runtime=False), "failed")


@pytest.mark.parametrize("owner", ["torch", "libtorch", "pytorch-base"])
@pytest.mark.parametrize(
    ("own", "user", "gpu"), [("sm_70", "sm_60 sm_70", "6.0"), ("gfx942", "gfx90a", "gfx90a")]
)
def test_a_framework_s_own_code_is_not_excused_by_what_links_it(env, cc, owner, own, user, gpu):
    env.add(owner, {"lib/libtorch_cuda.so": cc.built_for(own, "libtorch_cuda.so")})
    env.add("other", {"lib/libuser.so": cc.built_for(user, "libuser.so", "libtorch_cuda.so")})
    env.aim_at(gpus=(gpu,))
    (result,) = findings(env)
    assert (result.status, result.owner) == ("failed", owner)


@pytest.mark.parametrize(
    ("name", "code", "gpu", "status"),
    [
        ("libcusparseLt-f80c68d1.so.0", "sm_80", "7.0", "warning"),
        ("libcusparseLt.so.0", "sm_52 sm_80", "7.0", "warning"),
        ("libcusparseLt.so.0", "sm_52", "7.0", "failed"),
        ("libcudnn.so.8", "sm_60 sm_80", "7.0", "failed"),
        ("libhipsparselt.so", "gfx942 gfx950", "gfx90a", "warning"),
        ("libhipsparselt.so", "gfx942 gfx950", "gfx1100", "warning"),
        ("librocrand.so", "gfx908 gfx1030", "gfx90a", "failed"),
    ],
)
def test_a_library_for_newer_gpus_is_excused_in_a_framework_s_wheel_too(
    env, cc, name, code, gpu, status
):
    own = "sm_70" if gpu == "7.0" else gpu
    files = {f"torch/lib/{name}": cc.built_for(code, name)}
    files["torch/lib/libtorch_gpu.so"] = cc.built_for(own, "libtorch_gpu.so", name, BESIDE)
    env.add_wheel("torch", files=files)
    env.aim_at(gpus=(gpu,))
    (result,) = findings(env)
    assert (result.status, result.path) == (status, f"{SITE}/torch/lib/{name}")


def test_such_a_library_s_stray_ptx_may_be_too_new_for_the_driver(env, cc):
    section = fatbin("sm_52 compute_52 sm_80", isa=(8, 7))
    env.add("sparse", {"lib/libgpu.so": cc.holding(".nv_fatbin", section)})
    env.aim_at(gpus=("7.0",), cuda_driver="12.2")
    assert verdicts(env) == [("cuda", "failed")]
    env.add("frame", {"lib/libframe.so": cc.built_for("sm_70", "libframe.so", "libgpu.so")})
    assert verdicts(env) == [("cuda", "warning")]


def add_cpu_torch(env, cc, version="2.8.0", **more):
    env.add_wheel("torch", version, {"torch/lib/libtorch_cpu.so": cc.library("x")}, **more)


@pytest.mark.parametrize(("variant", "check"), [("cuda12.8", "cuda"), ("rocm6.4", "rocm")])
@pytest.mark.parametrize(
    ("wheel", "path"),
    [
        ("torch", "torch/lib/libtorch_cpu.so"),
        ("tensorflow", "tensorflow/libtensorflow_framework.so.2"),
    ],
)
def test_a_cpu_build_fails_in_a_gpu_variant(env, cc, variant, check, wheel, path):
    env.add_wheel(wheel, files={path: cc.library("x")})
    env.make_variant(variant, pip=[wheel])
    (result,) = findings(env)
    assert (result.check, result.status, result.owner) == (check, "failed", wheel)
    assert f"{wheel} is a CPU build" in result.message


@pytest.mark.parametrize(
    ("variant", "code", "said"), [("rocm6.4", "sm_80", "a CUDA"), ("cuda12.8", "gfx90a", "a ROCm")]
)
def test_the_other_vendor_s_build_fails(env, cc, variant, code, said):
    env.add_wheel("torch", files={"torch/_C.so": cc.built_for(code)})
    env.make_variant(variant)
    (result,) = having(findings(env), "failed")
    assert f"torch is {said} build" in result.message


def test_another_package_s_gpu_code_does_not_vouch_for_the_framework(env, cc):
    add_cpu_torch(env, cc)
    env.add_wheel("nvidia-cublas-cu12", files={"nvidia/lib/libcublas.so": cc.built_for("sm_80")})
    env.make_variant("cuda12.8")
    env.aim_at(gpus=("8.0",))
    assert verdicts(env) == [("cuda", "failed")]


def test_one_library_with_kernels_makes_a_gpu_build(env, cc):
    files = {"libtorch_cpu.so": cc.library("x"), "libtorch_hip.so": cc.built_for("gfx90a")}
    env.add_wheel("torch", files={f"torch/lib/{name}": file for name, file in files.items()})
    env.make_variant("rocm6.4")
    env.aim_at(gpus=("gfx90a",))
    assert verdicts(env) == [("rocm", "passed")]


def test_a_build_that_keeps_its_kernels_elsewhere_is_left_to_a_node(env, cc):
    env.add_wheel("torch", files={"torch/lib/libtorch_hip.so": cc.needing("libamdhip64.so.7")})
    env.make_variant("rocm7.2")
    result = only(env.check(runtime=False), "rocm")
    assert (result.status, result.unproven) == ("skipped", False)


@pytest.mark.parametrize(
    ("variant", "wheel", "path"),
    [
        ("cuda12.8", "jaxlib", "jaxlib/libjax_common.so"),
        ("cuda12.8", "torch", "torch/_C.so"),
        ("xpu", "torch", "torch/lib/libtorch_cpu.so"),
        ("cpu", "torch", "torch/lib/libtorch_cpu.so"),
        ("cuda12.8", "other", "other/lib/libtorch_cpu.so"),
    ],
)
def test_what_need_hold_no_kernels_raises_no_alarm(env, cc, variant, wheel, path):
    env.add_wheel(wheel, files={path: cc.library("x")})
    env.make_variant(variant)
    assert findings(env) == []


def test_a_cpu_build_that_was_asked_for_raises_no_alarm(env, cc):
    add_cpu_torch(env, cc, "2.8.0+cpu")
    env.make_variant("cuda12.8", pip=["torch==2.8.0+cpu"])
    assert findings(env) == []


def is_excused(env, core):
    env.check(static=False, runtime=False)
    return Subject(Prefix(env.path)).may_be_for_cpus(wheel_framework(core))


@pytest.mark.parametrize(
    ("core", "recipe", "expected"),
    [
        ("torch", {"pip": ["torch==2.8.0+cpu"]}, True),
        ("torch", {"pip": ["torch @ https://example.org/torch-2.8%2Bcpu-py3-none-any.whl"]}, True),
        ("torch", {"pip": ["./wheels/torch-2.8+cpu-py3-none-any.whl"]}, True),
        ("torch", {"pip": ["torch", "--constraint torch==2.8.0+cpu"]}, True),
        ("torch", {"dependencies": ["pytorch-cpu"]}, True),
        ("torch", {"dependencies": ["pytorch=2.5=cpu*"]}, True),
        ("jaxlib", {"pip": ["jax[cpu]"]}, True),
        ("jaxlib", {"dependencies": ["jaxlib=*=*cpu*"]}, True),
        ("tensorflow", {"pip": ["tensorflow-cpu"]}, True),
        ("torch", {"pip": ["torch", "tensorflow-cpu", "jax[cpu]", "torchvision==1+cpu"]}, False),
        ("torch", {"dependencies": ["pytorch", "faiss-cpu"]}, False),
    ],
    ids=str,
)
def test_a_recipe_asks_for_a_cpu_build_in_so_many_words(env, core, recipe, expected):
    env.make_variant("cuda12.8", **recipe)
    assert is_excused(env, core) == expected


@pytest.mark.parametrize(
    ("variant", "other", "needs", "expected"),
    [
        ("cuda12", "jax-cuda12-plugin", (), True),
        ("rocm7", "jax-rocm7-plugin", (), True),
        ("cuda12", "nvidia-cublas-cu12", ("nvidia-cublas-cu12",), False),
        ("rocm6.4", "pytorch-triton-rocm", ("pytorch-triton-rocm",), False),
    ],
)
def test_a_variant_may_have_its_name_from_other_wheels(env, cc, variant, other, needs, expected):
    add_cpu_torch(env, cc, needs=needs)
    env.add_wheel(other)
    env.make_variant(variant, is_named_by_wheels=True)
    assert (findings(env) == []) == expected


@pytest.mark.parametrize("other", ["numpy", "jax-rocm7-plugin"])
def test_a_stated_accelerator_excuses_no_framework(env, cc, other):
    add_cpu_torch(env, cc)
    env.add_wheel(other)
    env.make_variant("rocm7")
    assert verdicts(env) == [("rocm", "failed")]
