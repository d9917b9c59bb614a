"""A variant's wheels are builds for its accelerator, with code for its target's GPUs."""

import zipfile
from types import SimpleNamespace

import pytest

from envbuild.config.workspace import WorkspaceFiles
from envbuild.fetch.python_indexes import StackIndexes
from envbuild.lock.stored import StoredLock
from tests.support.channel import Channel, Index
from tests.support.gpu_wheels import (
    add_jax,
    add_pypi_torch,
    add_pytorch_index,
    add_torch,
    torch_files,
)
from tests.verify.planted import Compiler

NODES = {
    "p100": {"gpus": ["p100"], "cuda_driver": "12.8"},
    "v100": {"gpus": ["v100"], "cuda_driver": "13.0"},
    "bare-v100": {"gpus": ["v100"]},
    "a100": {"gpus": ["a100"], "cuda_driver": "12.6"},
    "h100": {"gpus": ["h100"], "cuda_driver": "13.0"},
    "grace": {"arch": "aarch64", "gpus": ["gh200"], "cuda_driver": "12.8"},
    "amd": {"gpus": ["mi250x"]},
    "intel": {"gpus": ["max1550"]},
    "cpu": {"gpus": []},
    "arm": {"arch": "aarch64", "gpus": []},
}


@pytest.fixture
def site(sandbox):
    sandbox.channel = Channel(sandbox.channel.path, ("noarch", "linux-64", "linux-aarch64"))
    for subdir in ("linux-64", "linux-aarch64"):
        sandbox.channel.add_python(subdir=subdir)
    sandbox.targets(**{name: {"arch": "x86_64"} | keys for name, keys in NODES.items()})
    add_pypi_torch(sandbox.index)
    return sandbox


def lock(site, target, *options, **keys):
    """Lock, and return the variant's name, its versions and what was said."""
    if keys:
        site.recipe(**keys)
    done = site.run("lock", "demo", "--target", target, *options)
    variant = site.lock_directory(variant=f"{target}-py*").name
    return variant, site.versions(variant=variant), done.stderr


def refusal(site, target, **keys):
    site.recipe(**keys)
    said = site.run("lock", "demo", "--target", target, code=3).stderr
    assert not list(site.workspace.glob(f"locks/demo/{target}-*"))
    return said


def extra_index(site, *tags, version="2.7.1"):
    index = Index(site.served / "extra")
    for tag in tags:
        add_torch(index, version, tag, libraries=site.index)
    return f"--extra-index-url {site.server.url}/extra/simple"


@pytest.mark.parametrize("line", ["torch==2.10.0", "torch", "trainer"])
def test_a_cpu_build_is_never_locked_as_cuda(site, line):
    site.index.add("trainer", "0.1")  # A way for uv to do without torch.
    site.index.add("trainer", "1.0", ["torch"])
    said = refusal(site, "grace", cuda="12.8", pip=[line])
    assert "torch 2.10.0 is a CPU build" in said
    assert "/whl/cu128" in said and "indexes: {torch: pytorch}" in said


def test_a_cpu_build_that_is_named_by_its_url_is_refused(site):
    url = f"{site.server.url}/pypi/files/torch-2.10.0-py3-none-manylinux_2_28_aarch64.whl"
    assert "is a CPU build" in refusal(site, "grace", cuda="12.8", pip=[f"torch @ {url}"])


@pytest.mark.parametrize("target", ["v100", "bare-v100", "h100"])
def test_the_newest_release_for_the_variants_cuda_is_taken(site, target):
    _, versions, said = lock(site, target, cuda="12.8", pip=["torch"])
    assert versions["torch"] == "2.10.0" and "cuda-toolkit" not in versions
    assert "torch 2.11.0" in said and "CUDA 13" in said


@pytest.mark.parametrize("ranges", ["taken", "absent"])
def test_a_release_without_code_for_the_gpu_is_passed_over(site, ranges):
    site.server.ranges = ranges
    _, versions, said = lock(site, "p100", cuda="12.8", pip=["torch"])
    assert versions["torch"] == "2.7.1"
    assert "torch 2.7.1 uses CUDA 12.6, and not this variant's CUDA 12.8" in said
    assert any(path.endswith(".whl") for path in site.server.downloads) == (ranges == "absent")
    why = site.run("why", "demo", "torch", "--target", "p100").stdout
    assert "2.10.0 has no code for the P100 (sm_60)" in why and "2.11.0 is for CUDA 13" in why


def test_what_held_a_release_back_outlasts_another_change(site):
    lock(site, "p100", cuda="12.8", pip=["torch"])
    site.index.add("alpha")
    lock(site, "p100", cuda="12.8", pip=["torch", "alpha"])
    assert "P100" in site.json("why", "demo", "torch", "--target", "p100")["held_back"][1]


def test_pytorchs_libraries_are_held_back_with_it(site):
    for version in ("2.7.1", "2.10.0", "2.11.0"):  # Their metadata does not name torch.
        site.index.add("torchaudio", version)
    _, versions, _ = lock(site, "p100", cuda="12.6", pip=["torch", "torchaudio"])
    assert versions["torchaudio"] == versions["torch"] == "2.7.1"
    assert "a later PyTorch" in site.run("why", "demo", "torchaudio").stdout


def test_an_open_python_is_one_that_a_fitting_release_has_wheels_for(site):
    site.channel.add_python("3.14.0")
    index = Index(site.served / "all")
    for version, tag, python in (("2.7.1", "cu126", "cp311"), ("2.11.0", "cu130", "cp314")):
        index.add("torch", f"{version}+{tag}", tag=f"{python}-{python}-manylinux_2_28_x86_64")
    keys = {"cuda": "12.6", "indexes": {"torch": f"{site.server.url}/all/simple"}}
    variant, _, said = lock(site, "v100", pip=["torch"], **keys)
    assert variant == "v100-py3.11-cuda12.6" and "took Python 3.11" in said


def test_a_small_library_is_read_where_pytorch_states_no_architectures(site, tmp_path):
    index, cc = Index(site.served / "own"), Compiler("x86_64", tmp_path / "cc")
    for version, code in (("2.7.0", "sm_60"), ("2.8.0", "sm_70")):
        index.add(
            "torch", version, files={"torch/lib/libtorch_cuda.so": cc.built_for(code).content}
        )
    keys = {"indexes": {"torch": f"{site.server.url}/own/simple"}, "pip": ["torch"]}
    assert lock(site, "p100", cuda="12.6", **keys)[1]["torch"] == "2.7.0"


def test_an_old_sdist_is_no_way_around_the_variant(site):
    site.index.add_sdist("torch", "0.1.2")
    assert "is a CPU build" in refusal(site, "grace", cuda="12.8", pip=["torch"])


def test_a_pin_without_code_for_the_gpu_is_refused(site):
    said = refusal(site, "p100", cuda=["12.8", "12.6"], pip=["torch==2.8.0"])
    assert "torch 2.8.0 has no code for the P100 (sm_60): it has sm_70" in said
    assert "--cuda 12.6" in said


def test_the_same_is_locked_offline(site):
    lock(site, "p100", cuda="12.8", pip=["torch"])
    site.server.requests.clear()
    assert lock(site, "p100", "--update", "--offline")[1]["torch"] == "2.7.1"
    assert site.server.requests == []


@pytest.mark.parametrize(
    ("target", "keys", "build"),
    [
        ("h100", {"cuda": "12.6"}, "cu126"),
        ("h100", {"cuda": "12.8"}, "cu128"),
        ("h100", {"cuda": "none"}, "cpu"),
        ("cpu", {"cuda": "12.6"}, "cpu"),
        ("amd", {"rocm": "6.3"}, "rocm6.3"),
        ("intel", {"xpu": True}, "xpu"),
        ("a100", {}, "cu126"),
        ("amd", {}, "rocm6.4"),
        ("cpu", {}, "cpu"),
    ],
)
@pytest.mark.parametrize("option", ["--extra-index-url", "--index-url"])
def test_of_one_releases_builds_the_variants_own_wins(site, option, target, keys, build):
    index = Index(site.served / "all")
    for tag in ("cpu", "cu118", "cu126", "cu128", "rocm6.3", "rocm6.4", "xpu"):
        add_torch(index, "2.7.1", tag)
        index.add("torchvision", f"0.22.1+{tag}", ["torch==2.7.1"])
    pip = [f"{option} {site.server.url}/all/simple", "torchvision"]
    _, versions, said = lock(site, target, pip=pip, **keys)
    assert (versions["torch"], versions["torchvision"]) == (f"2.7.1+{build}", f"0.22.1+{build}")
    assert "warning" not in said


def test_another_minor_version_is_taken_and_said(site):
    pip = [extra_index(site, "cpu", "cu126", "cu129", "xpu"), "torch"]
    _, versions, said = lock(site, "h100", cuda="12.8", pip=pip)
    assert versions["torch"] == "2.7.1+cu126" and "uses CUDA 12.6" in said


def test_a_build_with_no_local_version_may_be_the_variants_own(site):
    add_torch(site.index, "2.7.1", "cu128")
    assert lock(site, "h100", cuda="12.6", pip=["torch==2.7.1"])[1]["torch"] == "2.7.1"


@pytest.mark.parametrize("line", ["torch==2.7.1+cu128", "kernels"])
def test_a_pin_of_another_minor_version_holds(site, line):
    site.index.add("kernels", "1.0", ["torch==2.7.1+cu128"])
    pip = [extra_index(site, "cu126", "cu128", "xpu"), line]
    assert lock(site, "h100", cuda="12.6", pip=pip)[1]["torch"] == "2.7.1+cu128"


def test_an_index_with_no_fitting_build_gives_way_to_the_next(site):
    pip = [extra_index(site, "cpu", "xpu"), "torch"]
    assert lock(site, "h100", cuda="12.8", pip=pip)[1]["torch"] == "2.10.0"


def test_a_sites_own_build_is_judged_by_its_files(site):
    index = Index(site.served / "own")
    files = {"torch/__init__.py": "", "torch/version.py": "cuda: Optional[str] = '12.8'\n"}
    index.add("torch", "2.8.0a0+gitba56102", files=files)
    keys = {"indexes": {"torch": f"{site.server.url}/own/simple"}, "pip": ["torch"]}
    assert lock(site, "h100", cuda="12.8", **keys)[1]["torch"] == "2.8.0a0+gitba56102"
    assert "is built for CUDA 12.8" in refusal(site, "amd", rocm="6.4", **keys)


@pytest.mark.parametrize(("target", "keys"), [("amd", {"rocm": "6.4"}), ("intel", {"xpu": True})])
def test_another_vendors_build_is_refused(site, target, keys):
    said = refusal(site, target, pip=["torch"], **keys)
    assert "no build of torch for Python 3.11.0 suits" in said and "pytorch" in said


def test_a_cpu_variant_takes_an_older_cpu_build(site):
    _, versions, said = lock(site, "arm", cuda="none", pip=["torch"])
    assert versions["torch"] == "2.10.0" and "warning" not in said


def test_a_cpu_variant_takes_a_later_indexs_cpu_build(site):
    pip = [extra_index(site, "cu128"), "torch"]
    assert lock(site, "arm", cuda="none", pip=pip)[1]["torch"] == "2.10.0"


@pytest.mark.parametrize(("target", "line"), [("cpu", "torch"), ("arm", "trainer")])
def test_a_gpu_build_is_a_cpu_variants_last_resort(site, target, line):
    site.index.add("trainer", "1.0", ["torch>=2.11"])
    variant, versions, said = lock(site, target, cuda="none", pip=[line])
    assert variant.endswith("-cpu") and versions["torch"] == "2.11.0"
    assert "is for CPUs, and holds" in said and "indexes: {torch: pytorch}" in said
    add_pytorch_index(site.served / "whl", site.index, ["cpu"])
    _, versions, said = lock(
        site, target, cuda="none", pip=["torch"], indexes={"torch*": "pytorch"}
    )
    assert versions["torch"] == "2.8.0+cpu" and "warning" not in said


def test_jax_without_its_plugin_is_refused_and_the_hint_mends_it(site):
    add_jax(site.index)
    said = refusal(site, "a100", cuda="12.6", pip=["jax"])
    entry = {"spec": "jax[cuda12]", "when": {"gpu": "nvidia"}}
    assert '{spec: "jax[cuda12]", when: {gpu: nvidia}}' in said
    assert "jax-cuda12-plugin" in lock(site, "a100", cuda="12.6", pip=["jax", entry])[1]
    assert "jax-cuda12-plugin" not in lock(site, "cpu")[1]
    assert "jax[rocm]" in refusal(site, "amd", rocm="6.4", pip=["jax"])


def test_jaxs_plugin_must_be_for_the_variants_cuda(site):
    add_jax(site.index, majors=(12, 13))
    assert "jax[cuda12]" in refusal(site, "h100", cuda="12.8", pip=["jax[cuda13]"])


@pytest.mark.parametrize(("target", "cudnn"), [("v100", "9.10.2.21"), ("a100", "9.12.0.46")])
def test_cudnn_stays_at_a_release_with_code_for_the_gpu(site, target, cudnn):
    add_jax(site.index)
    assert lock(site, target, cuda="12.6", pip=["jax[cuda12]"])[1]["nvidia-cudnn-cu12"] == cudnn


@pytest.mark.parametrize("ranges", ["taken", "absent"])
def test_an_extra_that_does_not_exist_is_refused(site, ranges):
    site.server.ranges = ranges
    add_jax(site.index)
    said = refusal(site, "a100", cuda="12.6", pip=["jax[cuda12_pip]"])
    assert "has no extra 'cuda12_pip'" in said and "its extras are: cpu, cuda12, rocm" in said
    assert lock(site, "cpu", pip=["jax[CPU]"])[1]["jax"] == "0.6.2"


def test_tensorflow_needs_its_cuda_libraries(site):
    needs = ['nvidia-cudnn-cu12==9.5.1.17; extra == "and-cuda"']
    site.index.add("tensorflow", "2.19.0", needs, extras=["and-cuda"])
    assert "tensorflow[and-cuda]" in refusal(site, "a100", cuda="12.6", pip=["tensorflow"])
    assert "nvidia-cudnn-cu12" in lock(site, "a100", cuda="12.6", pip=["tensorflow[and-cuda]"])[1]
    assert "warning" not in lock(site, "cpu", pip=["tensorflow"])[2]


def test_a_cpu_framework_may_be_asked_for_beside_one_for_gpus(site):
    add_jax(site.index)
    site.index.add("tensorflow-cpu", "2.19.0")
    assert "is a CPU build" in refusal(site, "a100", cuda="12.6", pip=["tensorflow-cpu"])
    assert "jax[cuda12]" in refusal(site, "a100", cuda="12.6", pip=["torch", "jax"])
    said = lock(site, "a100", cuda="12.6", pip=["torch", "tensorflow-cpu", "jax[cpu]"])[2]
    assert "tensorflow-cpu 2.19.0 uses no GPU" in said


def test_condas_jaxlib_is_the_cuda_build(site):
    site.channel.add("cuda-version", "12.6")
    site.channel.add("jaxlib", "0.5.0", ["cuda-version >=12,<13"], build="cuda126_0")
    for version in ("0.5.0", "0.6.0"):
        site.channel.add("jaxlib", version, build="cpu_0")
        site.channel.add("jax", version, [f"jaxlib {version}.*", "python"])
    for keys in ({"dependencies": ["jax"]}, {"frameworks": ["jax"]}):
        site.recipe(cuda="12.6", **keys)
        site.run("lock", "demo", "--target", "a100", "--target", "cpu", "--update")
        assert "cuda126" in site.locked(variant="a100-*")["jaxlib"]["url"]
        assert site.versions(variant="cpu-*")["jaxlib"] == "0.6.0"


def test_condas_cpu_framework_cannot_serve_rocm(site):
    site.channel.add("pytorch", "2.5.1", ["python"], build="cpu_0")
    assert "not built for ROCm 6.4" in refusal(site, "amd", rocm="6.4", dependencies=["pytorch"])


def test_one_recipe_serves_every_kind_of_node(site):
    add_pytorch_index(site.served / "whl", site.index, ["cpu", "cu128", "rocm6.4", "xpu"])
    add_jax(site.index)
    site.write(
        "recipes/demo.yaml",
        """\
        channels: [main]
        cuda: "12.8"
        rocm: "6.4"
        xpu: true
        indexes: {"torch*": pytorch}
        pip:
          - torch
          - torchvision
          - {spec: "jax[cuda12]", when: {gpu: nvidia}}
        """,
    )
    builds = {"grace": "cu128", "amd": "rocm6.4", "intel": "xpu", "cpu": "cpu"}
    done = site.json("lock", "demo", *(f"--target={name}" for name in builds))
    assert done["warnings"] == []
    assert sorted(path.name for path in (site.workspace / "locks/demo").iterdir()) == [
        "amd-py3.11-rocm6.4",
        "cpu-py3.11-cpu",
        "grace-py3.11-cuda12.8",
        "intel-py3.11-xpu",
    ]
    for target, tag in builds.items():
        versions = site.versions(variant=f"{target}-*")
        assert (versions["torch"], versions["torchvision"]) == (f"2.8.0+{tag}", f"0.23.0+{tag}")
        assert ("jax" in versions) == (target == "grace")
        assert ("pytorch-triton-rocm" in versions) == (target == "amd")
    site.run("lock", "--check")
    assert site.run("lock", "demo").stdout.count("unchanged") == 4


@pytest.mark.parametrize("where", ["server", "directory"])
def test_an_index_without_the_accelerator_names_those_that_it_has(site, where):
    add_pytorch_index(site.served / "whl", site.index, ["cpu", "cu126", "cu128"])
    top = site.server.url if where == "server" else str(site.served)
    url = top + "/whl/{accelerator}/simple"
    for keys in (
        {"indexes": {"torch": url}, "pip": ["torch"]},
        {"pip": [f"--extra-index-url {url}", "torch"]},
    ):
        said = refusal(site, "h100", cuda="12.7", **keys)
        assert "no directory cu127" in said and "it has CUDA 12.6, CUDA 12.8" in said
    assert lock(site, "h100", cuda="12.6", **keys)[1]["torch"] == "2.8.0+cu126"


def test_such_an_index_needs_to_be_told_a_gpus_version(site):
    add_pytorch_index(site.served / "whl", site.index, ["cpu", "cu128"])
    assert '`cuda: "12.8"`' in refusal(site, "h100", indexes={"torch": "pytorch"}, pip=["torch"])


@pytest.mark.parametrize(
    ("target", "version", "name"),
    [
        ("h100", "2.11.0", "cuda13.0"),
        ("a100", "2.10.0", "cuda12.8"),
        ("p100", "2.7.1", "cuda12.6"),
        ("grace", "2.10.0", "cpu"),
    ],
)
def test_a_recipe_with_no_accelerator_is_named_after_its_wheels(site, target, version, name):
    variant, versions, _ = lock(site, target, pip=["torch"])
    assert (variant, versions["torch"]) == (f"{target}-py3.11-{name}", version)
    site.run("lock", "--check")
    assert "unchanged" in site.run("lock", "demo").stdout
    assert lock(site, target, "--update")[:2] == (variant, versions)
    assert site.run("why", "demo", "torch").stdout.startswith("recipe -> torch")


def test_an_update_keeps_to_the_name_that_the_wheels_gave(site):
    variant = lock(site, "h100", pip=["torch<2.11"])[0]
    assert lock(site, "h100", "--update", pip=["torch"])[:1] == (variant,)
    assert site.versions()["torch"] == "2.10.0"
    site.index.add("alpha")
    assert lock(site, "h100", pip=["alpha"])[0] == "h100-py3.11-cpu"


def test_a_lock_is_renamed_when_its_recipe_gains_gpu_wheels(site):
    site.index.add("alpha")
    assert lock(site, "a100", pip=["alpha"])[0] == "a100-py3.11-cpu"
    variant, versions, said = lock(site, "a100", pip=["alpha", "torch"])
    assert (variant, versions["torch"]) == ("a100-py3.11-cuda12.8", "2.10.0")
    assert "a100-py3.11-cpu became a100-py3.11-cuda12.8" in said and "warning" not in said
    site.run("lock", "--check")


def test_a_lock_named_for_cpus_keeps_its_name_through_an_update(site):
    site.index.add("booster", "1.0")
    lock(site, "a100", pip=["booster"])
    site.index.add("booster", "2.0", ["nvidia-cuda-runtime-cu12"])
    variant, versions, said = lock(site, "a100", "--update")
    assert (variant, versions["booster"]) == ("a100-py3.11-cpu", "2.0")
    assert 'add `cuda: "12.8"`' in said
    assert lock(site, "a100", pip=["booster", "torch"])[0] == variant


def test_asking_for_no_cuda_lasts(site):
    site.recipe(pip=[extra_index(site, "cpu", "cu126"), "torch"])
    assert lock(site, "a100", "--cuda", "none")[1]["torch"] == "2.7.1+cpu"
    assert lock(site, "a100", "--update")[1]["torch"] == "2.7.1+cpu"


def test_a_lock_keeps_the_sites_index_of_a_bundled_name(site):
    add_pytorch_index(site.served / "whl", site.index, ["cpu"])
    lock(site, "cpu", indexes={"torch": "pytorch"}, pip=["torch"])
    elsewhere = SimpleNamespace(
        channels=WorkspaceFiles(directory=site.home).channels, base=site.home, offline=False
    )
    stored = StoredLock.read(site.lock_directory()).lock
    assert str(StackIndexes(elsewhere, stored).pinned("torch")).startswith(site.server.url)


def test_pytorchs_libraries_follow_it_to_its_index(site):
    add_pytorch_index(site.served / "whl", site.index, ["rocm6.4"])
    site.index.add("torchvision", "0.23.0", ["torch==2.8.0"])
    site.index.add("timm", "1.0", ["torch", "torchvision"])
    versions = lock(site, "amd", rocm="6.4", indexes={"torch": "pytorch"}, pip=["timm"])[1]
    assert versions["torchvision"] == "0.23.0+rocm6.4"


def test_a_lock_outlasts_the_removal_of_a_cuda_line_that_its_wheels_repeat(site):
    variant = lock(site, "a100", cuda="12.8", pip=["torch"])[0]
    site.recipe(pip=["torch"])
    site.run("lock", "demo")
    assert site.lock_directory().name == variant
    site.run("lock", "--check")


@pytest.mark.parametrize("change", ["driver", "gpu", "pin", "python"])
def test_a_name_that_the_wheels_gave_goes_when_nothing_fits_it(site, change):
    site.index.add("alpha")
    site.channel.add_python("3.10.0")
    assert lock(site, "h100", python="3.11", pip=["torch"])[0] == "h100-py3.11-cuda13.0"
    node, keys, name = {
        "driver": ({"cuda_driver": "12.8"}, {}, "py3.11-cuda12.8"),
        "gpu": ({"gpus": ["v100"]}, {}, "py3.11-cuda12.8"),
        "pin": ({}, {"pip": ["torch==2.7.1"]}, "py3.11-cuda12.6"),
        "python": ({}, {"python": "3.10", "pip": ["alpha"]}, "py3.10-cpu"),
    }[change]
    site.targets(h100={"arch": "x86_64"} | NODES["h100"] | node)
    site.recipe(**{"python": "3.11", "pip": ["torch"]} | keys)
    assert "warning" not in site.run("lock", "demo").stderr
    assert site.lock_directory().name == f"h100-{name}"
    site.run("lock", "--check")


@pytest.mark.parametrize(
    ("keys", "build"),
    [({}, "cpu"), ({"dependencies": ["jax"]}, "cuda"), ({"dependencies": ["flax"]}, "cuda")],
)
def test_a_jax_that_tensorflow_brings_does_not_hold_it_back(site, keys, build):
    site.channel.add("cudatoolkit", "11.8")
    site.channel.add("tensorflow", "2.11.0", ["cudatoolkit"])
    site.channel.add("tensorflow", "2.12.0", ["cudatoolkit", "jax"])
    site.channel.add("flax", "0.7", ["jax"])
    site.channel.add("jax", "0.4.7", ["jaxlib"])
    site.channel.add("jaxlib", "0.4.7", build="cpu_0")
    if keys:
        site.channel.add("jaxlib", "0.4.6", ["cudatoolkit"], build="cuda_0")
    site.recipe(cuda="11.8", frameworks=["tensorflow"], **keys)
    site.run("lock", "demo", "--target", "a100")
    assert site.versions()["tensorflow"] == "2.12.0" and build in site.locked()["jaxlib"]["url"]


def test_a_cpu_framework_may_be_asked_for_beside_another_gpu_library(site):
    add_jax(site.index)
    site.index.add("cupy-cuda12x", "13.4.0")
    assert "jaxlib" in lock(site, "a100", cuda="12.6", pip=["cupy-cuda12x", "jax[cpu]"])[1]
    assert "cannot use amd's GPUs" in lock(site, "amd", rocm="6.4", pip=["cupy-cuda12x"])[2]


def test_a_vendors_own_tensorflow_is_left_to_the_checks(site):
    site.index.add("tensorflow", "2.16.1+nv24.8")
    assert "tensorflow" in lock(site, "grace", cuda="12.8", pip=["tensorflow"])[1]


def test_a_small_torch_is_fetched_where_only_its_files_can_tell(site):
    file = Index(site.served / "own").add("torch", "2.8.0", files=torch_files("cu128"))
    with zipfile.ZipFile(file) as wheel:
        file.with_name(f"{file.name}.metadata").write_bytes(
            wheel.read("torch-2.8.0.dist-info/METADATA")
        )
    page = site.served / "own/simple/torch/index.html"
    page.write_text(page.read_text().replace("<a ", '<a data-core-metadata="true" '))
    site.server.ranges = "absent"
    keys = {"indexes": {"torch": f"{site.server.url}/own/simple"}, "pip": ["torch"]}
    assert "to tell if it uses GPUs" in lock(site, "h100", cuda="12.8", **keys)[2]


@pytest.mark.parametrize(("base", "version"), [("alpha", "2.7.1+cu126"), ("torch", "2.7.1+cpu")])
def test_a_layer_gets_the_builds_that_suit_its_base(site, base, version):
    site.index.add("alpha")
    index = Index(site.served / "all")
    for tag in ("cpu", "cu126", "cu130", "xpu"):
        add_torch(index, "2.7.1", tag)
        index.add("kernels", f"2.7.1+{tag}", ["torch"])
    site.recipe(cuda="none", pip=[f"--extra-index-url {site.server.url}/all/simple", base])
    site.run("create", "demo", "--target", "a100")
    site.run("extend", "demo", site.home / "layer", "--pip", "kernels")
    assert list(site.home.rglob(f"kernels-{version}.dist-info"))


def test_a_sites_module_is_not_hidden_by_a_bundled_recipes_name(site):
    site.recipe(python="3.11", module={"name": "pytorch/2.1", "default": True})
    site.run("create", "demo", "--target", "cpu")
    assert "/demo/" in site.run("run", "pytorch", "--", "sh", "-c", "echo $CONDA_PREFIX").stdout


def test_an_older_release_is_no_way_around_an_extra(site):
    add_jax(site.index)
    add_jax(site.index, "0.7.0", majors=(12, 13))
    said = refusal(site, "a100", pip=["jax[cuda13]"])
    assert "is for CUDA 13, which needs a newer driver" in said and "has no extra" not in said
    assert lock(site, "h100", pip=["jax==0.6.2"])[1]["jax"] == "0.6.2"
    assert lock(site, "h100", pip=["jax[cuda13]"])[1]["jax"] == "0.7.0"
