"""The `gpus` check and a missing driver, on imitations of nodes and frameworks."""

import shutil
import subprocess

import pytest

from envbuild.prefix import CHECK_SCRIPT, Prefix
from envbuild.verify.runtime import write_check_script
from tests.verify.gpu_imitations import framework
from tests.verify.planted import SITE, only

pytestmark = pytest.mark.thorough

VARIANTS = {"cuda": "cuda11.2", "rocm": "rocm6.4", "xpu": "xpu"}
MODULES = ("torch", "tensorflow", "jax")


def install(env, module, text, variant="cuda11.2", name=None, **recipe):
    env.make_variant(variant, **recipe)
    env.add_python()
    env.add_wheel(name or module, files={f"{module}.py": text})


def gpus(env, **options):
    return only(env.check(static=False, **options), "gpus")


@pytest.mark.parametrize("kind", VARIANTS)
@pytest.mark.parametrize("module", MODULES)
def test_each_framework_computes_on_each_vendor_s_gpus(env, node, module, kind):
    node.add(kind)
    install(env, module, framework(module, kind=kind), VARIANTS[kind])
    result = gpus(env)
    assert (result.status, result.message) == ("passed", f"{module} computes correctly on 2 GPUs")


@pytest.mark.parametrize("module", MODULES)
@pytest.mark.parametrize(
    ("count", "fault", "said"),
    [
        (0, "", "sees none"),
        (2, "wrong", "should be [[8.0"),
        (2, "fallback", "fell back"),
        (2, "no kernel image is available", "no kernel image"),
    ],
)
def test_a_fault_on_any_device_fails(env, node, module, count, fault, said):
    node.add_nvidia()
    install(env, module, framework(module, count, fault=fault))
    result = gpus(env)
    assert (result.status, result.path) == ("failed", module)
    assert said in result.message


@pytest.mark.parametrize(
    ("driver", "module", "text", "status", "said"),
    [
        ("12.2", "torch", framework("torch"), "passed", "2 GPUs"),
        ("12.2", "tensorflow", framework("tensorflow"), "passed", "2 GPUs"),
        ("12.2", "torch", framework("torch", 0), "failed", "none"),
        ("12.2", "tensorflow", framework("tensorflow", 0), "failed", "none"),
        ("12.2", "torch", "", "skipped", "no way to list"),
        ("10.2", "torch", framework("torch", 0), "skipped", "too old"),
        (None, "torch", framework("torch", 0), "skipped", "no NVIDIA GPU"),
        ("12.2", "torch", framework("torch", fault="CUDA error: out of memory"), "skipped", "full"),
    ],
    ids=lambda value: "module" if "\n" in str(value) else None,
)
def test_conda_s_frameworks_must_see_the_host_s_gpus(env, node, driver, module, text, status, said):
    if driver:
        node.add_nvidia(driver)
    env.make_variant("cuda11.2")
    env.add_python()
    env.add({"torch": "pytorch"}.get(module, module), {f"{SITE}/{module}.py": text})
    result = gpus(env)
    assert (result.status, result.unproven) == (status, False)
    assert said in result.message


@pytest.mark.parametrize("kind", VARIANTS)
def test_another_vendor_s_gpu_is_none(env, node, kind):
    for other in VARIANTS.keys() - {kind}:
        node.add(other)
    install(env, "torch", framework("torch", 0), VARIANTS[kind])
    result = gpus(env)
    assert (result.status, result.unproven) == ("skipped", False)


@pytest.mark.parametrize("kind", ["rocm", "xpu"])
def test_a_cpu_a_display_chip_and_a_bmc_are_no_gpus(env, node, kind):
    node.add_amd(version=0, units=0)
    node.add_intel(device="0x9a49")
    node.add_intel(device="0x2000", vendor="0x1a03")
    install(env, "torch", framework("torch", 0), VARIANTS[kind])
    assert gpus(env).status == "skipped"
    node.add(kind)
    assert gpus(env).status == "failed"
    shutil.rmtree(node.root / "dev/dri")  # As in a container that was not given the GPUs.
    assert gpus(env).status == "skipped"


def test_the_script_that_an_environment_carries_computes_too(env, node):
    node.add_amd()
    install(env, "torch", framework("torch", fault="wrong"), "rocm6.4")
    env.check(static=False, runtime=False)
    write_check_script(Prefix(env.path))
    done = subprocess.run([env.path / CHECK_SCRIPT], capture_output=True, text=True)
    assert done.returncode == 1
    assert "gpus: failed: a computation in torch, which sees 2 GPUs," in done.stdout


def test_a_scheduler_may_hide_amd_s_gpus(env, node, monkeypatch):
    node.add_amd()
    install(env, "torch", framework("torch", 0), "rocm6.4")
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "")
    assert gpus(env).message == "ROCR_VISIBLE_DEVICES hides this host's GPUs"


def test_only_the_recipe_can_keep_jax_on_the_cpu(env, node, monkeypatch):
    node.add_nvidia()
    install(env, "jax", framework("jax"))
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    assert gpus(env).status == "passed"
    env.activate_with("export JAX_PLATFORMS=cpu")
    assert gpus(env).status == "failed"


@pytest.mark.parametrize(
    ("kind", "own", "other"), [("cuda", "7.0", "8.0"), ("rocm", "gfx90a", "gfx942")]
)
def test_a_build_host_s_own_kind_of_gpu_does_not_stop_a_create(env, node, kind, own, other):
    node.add(kind)
    install(env, "torch", framework("torch", fault="no kernel image"), VARIANTS[kind])
    env.aim_at(gpus=(other,))
    assert gpus(env, is_new=True).status == "skipped"
    assert gpus(env).status == "failed"
    env.aim_at(gpus=(own,))
    assert gpus(env, is_new=True).status == "failed"


@pytest.mark.parametrize(
    ("count", "fault", "status"), [(0, "", "passed"), (1, "libdevice not found", "warning")]
)
def test_a_cpu_build_that_was_asked_for_is_not_failed(env, node, count, fault, status):
    node.add_nvidia()
    text = framework("tensorflow", count, fault=fault)
    install(env, "tensorflow", text, name="tensorflow-cpu", pip=["tensorflow-cpu"])
    assert gpus(env).status == status


def test_a_stack_named_by_its_wheels_holds_only_its_gpu_framework_to_that(env, node):
    node.add_nvidia()
    install(env, "jax", framework("jax", 0), "cuda12", is_named_by_wheels=True)
    env.add_wheel("torch", "2.8.0+cu126", {"torch.py": framework("torch", 0)})
    found = {r.path: r.status for r in env.check(static=False) if r.check == "gpus"}
    assert found == {"jax": "passed", "torch": "failed"}


def test_tensorflow_is_known_under_amd_s_name(env, node):
    node.add_amd()
    install(env, "tensorflow", framework("tensorflow", 0), "rocm6.4", name="tensorflow-rocm")
    assert gpus(env).status == "failed"


NO_DRIVER = [
    ("cuda", "libcuda.so.1: cannot open shared object file: No such file"),
    ("rocm", "libdrm_amdgpu.so.1: cannot open shared object file: No such file"),
    ("rocm", "No HIP GPUs are available"),
    ("xpu", "libze_loader.so.1: cannot open shared object file: No such file"),
    ("xpu", "No XPU devices are available."),
]


@pytest.mark.parametrize(("kind", "error"), NO_DRIVER)
def test_an_import_that_needs_the_driver_is_skipped_where_there_is_none(env, node, kind, error):
    install(env, "tensorflow", f"raise ImportError({error!r})", "cpu")
    for other in VARIANTS.keys() - {kind}:
        node.add(other)
    result = only(env.check(static=False), "imports")
    assert (result.status, result.unproven) == ("skipped", False)
    node.add(kind)
    assert only(env.check(static=False), "imports").status == "failed"


def test_an_import_that_needs_another_vendor_s_driver_fails_on_the_variant_s_gpu(env, node):
    install(env, "torch", f"raise ImportError({NO_DRIVER[0][1]!r})", "rocm6.4")
    assert only(env.check(static=False), "imports").status == "skipped"
    node.add_amd()
    assert only(env.check(static=False), "imports").status == "failed"
