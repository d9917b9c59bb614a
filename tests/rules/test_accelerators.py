"""Which accelerator a target gets, and what `when` then keeps."""

import pytest

import envbuild
from envbuild.config.selection import Selection, select
from envbuild.config.workspace import WorkspaceFiles
from envbuild.knowledge.accelerators import Accelerator
from envbuild.knowledge.gpu_wheels import named_for
from envbuild.model.names import ModuleSettings, VariantName, module_name

ALL = {"cuda": ["12.8", "11.8"], "rocm": ["6.4", "7.0"], "xpu": True}


@pytest.fixture
def stacks(sandbox):
    def stacks(gpus, keys, every=False, **options):
        sandbox.targets(node={"arch": "x86_64"} | ({} if gpus is None else {"gpus": gpus}))
        sandbox.recipe(**keys)
        files = WorkspaceFiles(directory=sandbox.workspace)
        selection = Selection(target="node", **options)
        chosen = select(files, files.recipes.load("demo"), selection, every=every)
        return [variant.stack() for variant in chosen]

    return stacks


@pytest.mark.parametrize(
    ("typed", "architecture"),
    [
        ("mi250x", "gfx90a"),
        ("AMD Instinct MI250X", "gfx90a"),
        ("MI300A", "gfx942"),
        ("gfx90a", "gfx90a"),
        ("gfx90a:sramecc+:xnack-", "gfx90a"),
        ("gfx1100", "gfx1100"),
        ("max1550", "pvc"),
        ("Intel(R) Data Center GPU Max 1100", "pvc"),
        ("pvc", "pvc"),
        ("gb200", "10.0"),
        ("sm_120", "12.0"),
    ],
)
def test_a_gpu_is_given_by_its_model_or_its_architecture(stacks, typed, architecture):
    assert stacks([typed], ALL)[0].target.gpus == (architecture,)


@pytest.mark.parametrize(
    ("gpus", "words"), [(["mi999"], "unknown GPU"), (["a100", "mi250x"], "AMD and NVIDIA")]
)
def test_gpus_that_no_build_could_serve_are_refused(stacks, gpus, words):
    with pytest.raises(envbuild.BadInput, match=words):
        stacks(gpus, ALL)


@pytest.mark.parametrize(
    ("gpus", "names"),
    [
        (["h100"], ["cuda12.8", "cuda11.8"]),
        (["mi250x"], ["rocm6.4", "rocm7.0"]),
        (["max1550"], ["xpu"]),
        (None, ["cuda12.8", "cuda11.8", "rocm6.4", "rocm7.0", "xpu"]),
    ],
)
def test_the_targets_gpus_choose(stacks, gpus, names):
    (usual,) = stacks(gpus, ALL)
    assert usual.variant.text == f"node-{names[0]}" and usual.is_default
    assert [stack.accelerator.name for stack in stacks(gpus, ALL, every=True)] == names


def test_a_target_with_no_gpus_gets_the_cpu_variant(stacks):
    (usual,) = stacks([], ALL, every=True)
    assert usual.variant.text == "node-cpu" and usual.is_default


def test_an_option_chooses_among_several(stacks):
    (stack,) = stacks(["mi300x"], ALL, rocm="7.0")
    assert stack.variant.text == "node-rocm7.0" and not stack.is_default
    assert stacks(None, ALL, xpu=True)[0].variant.text == "node-xpu"
    with pytest.raises(envbuild.BadInput, match=r"no variant with rocm 6\.2"):
        stacks(["mi300x"], ALL, rocm="6.2")


def test_a_recipe_for_another_vendor_is_refused(stacks):
    with pytest.raises(envbuild.Unsatisfiable, match="needs NVIDIA GPUs") as refusal:
        stacks(["mi250x"], {"cuda": "12.8"})
    assert "rocm:" in refusal.value.hint


@pytest.mark.parametrize(
    ("gpus", "kept"),
    [
        (["h100"], {"nvidia", "twelve", "here"}),
        (["mi250x"], {"others", "six", "here"}),
        (["max1550"], {"others", "here"}),
        ([], {"plain", "here"}),
    ],
)
def test_when_limits_dependencies_pip_lines_and_builds_alike(stacks, gpus, kept):
    conditions = {
        "nvidia": {"gpu": "nvidia"},
        "others": {"gpu": ["amd", "intel"]},
        "plain": {"gpu": "none"},
        "twelve": {"cuda": "12"},
        "six": {"rocm": "6.4"},
        "here": {"target": "node"},
        "there": {"target": "nod"},
        "power": {"arch": "ppc64le"},
    }
    entries = [{"spec": name, "when": when} for name, when in conditions.items()]
    builds = {name: {"when": when, "isolation": False} for name, when in conditions.items()}
    (stack,) = stacks(gpus, ALL | {"dependencies": entries, "pip": entries, "build": builds})
    assert {spec.name for spec in stack.dependencies} == set(stack.pip.texts) == kept
    assert set(stack.build) == kept


@pytest.mark.parametrize(
    ("gpus", "backend"), [(["h100"], "cuda"), (["mi250x"], "hip"), ([], "cpu")]
)
def test_a_package_may_have_settings_for_each_vendor(stacks, gpus, backend):
    settings = [
        {"when": {"gpu": "nvidia"}, "env": {"BACKEND": "cuda"}},
        {"when": {"gpu": ["nvidia", "amd"]}, "env": {"BACKEND": "hip"}},
        {"env": {"BACKEND": "cpu"}},
    ]
    (stack,) = stacks(gpus, ALL | {"build": {"kernels": settings}})
    assert stack.build["kernels"].env == (("BACKEND", backend),)
    with pytest.raises(envbuild.BadInput, match="never apply"):
        stacks(gpus, ALL | {"build": {"kernels": settings[::-1]}})


def test_a_condition_that_can_never_hold_is_a_warning(sandbox):
    sandbox.channel.add("alpha")
    sandbox.targets(node={"arch": "x86_64", "gpus": ["a100"]})
    whens = [{"target": "nod"}, {"gpu": "nvidia"}]
    sandbox.recipe(dependencies=["alpha", *({"spec": "beta", "when": when} for when in whens)])
    typo, idle = sandbox.json("lock", "demo")["warnings"]
    assert "did you mean 'node'" in typo and "add `cuda:" in idle


@pytest.mark.parametrize(
    ("name", "as_cuda"),
    [("cuda12.8", "12.8"), ("rocm6.4", "rocm6.4"), ("xpu", "xpu"), ("cpu", "cpu")],
)
def test_a_modules_name_can_tell_the_accelerator(name, as_cuda):
    variant = VariantName.parse(f"node-py3.12-{name}")
    settings = ModuleSettings("torch/{accelerator}/{cuda}")
    assert module_name(settings, "demo", variant) == f"torch/{name}/{as_cuda}"


@pytest.mark.parametrize(
    ("name", "version", "shown"),
    [
        ("torch", "2.8.0+cu128", "cuda12.8"),
        ("torch", "1.7.1+cu92", "cuda9.2"),
        ("torch", "2.5.1+rocm6.2.4", "rocm6.2"),
        ("torch", "2.6.0+cpu.cxx11.abi", "cpu"),
        ("torch", "2.8.0a0+git1cb3cc0", None),
        ("torch-scatter", "2.1.2+pt27cu126", "cuda12.6"),
        ("jaxlib", "0.4.7+cuda11.cudnn86", "cuda11"),
        ("cupy-cuda12x", "13.4.0", "cuda12"),
        ("cupy-rocm-5-0", "13.4.0", "rocm5"),
        ("jax-rocm60-plugin", "0.5.0", "rocm6"),
        ("jax-rocm10-plugin", "0.12.2", "rocm10"),
        ("torch", "2.12.0+rocm7.10.0", "rocm7.10"),
        ("jax-oneapi-plugin", "0.12.2", "xpu"),
        ("nvidia-cuda-runtime-cu12", "12.6.77", "cuda12.6"),
        ("nvidia-cuda-runtime-cu11", "2022.4.25", "cuda11"),
        ("nvidia-cublas", "13.1.0.3", "cuda13"),
        ("nvidia-ml-py", "13.580.82", None),
        ("rocm-docs-core", "1.20.0", None),
    ],
)
def test_what_a_wheels_name_and_version_show(name, version, shown):
    assert named_for(name, version) == (shown and Accelerator.parse(shown))
