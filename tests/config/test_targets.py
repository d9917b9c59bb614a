import mmap

import pytest

from envbuild.config.workspace import read_targets
from envbuild.errors import BadInput
from envbuild.knowledge.accelerators import Accelerator
from envbuild.model.fit import caution, incompatibility
from envbuild.model.target import Target
from envbuild.util import host


@pytest.mark.parametrize(
    ("opence", "cuda", "target", "words"),
    [
        (None, "12.2", {"cuda_driver": "11.8"}, "beyond the driver"),
        (None, "10.2", {"cuda_driver": "10.1"}, "beyond the driver"),
        (None, "13.0", {"gpus": ("7.0",)}, "no longer supports the V100"),
        ("1.2.2", "10.2", {"gpus": ("7.0", "8.0")}, "no code for the A100"),
        ("1.10.0", "12.2", {"glibc": "2.17"}, "RHEL 8"),
        ("1.11.0", "none", {"glibc": "2.17"}, "RHEL 8"),
    ],
)
def test_misfits(opence, cuda, target, words):
    assert words in incompatibility(
        opence, Accelerator.of_cuda(cuda), Target(arch="ppc64le", **target)
    )
    assert incompatibility(opence, Accelerator.of_cuda(cuda), Target(arch="ppc64le")) is None


def test_cuda_11_on_rhel_7_for_power_is_only_a_caution():
    target = Target(arch="ppc64le", glibc="2.17")
    assert incompatibility("1.7.2", Accelerator.of_cuda("11.4"), target) is None
    assert "RHEL 8" in caution(Accelerator.of_cuda("11.4"), target)
    assert caution(Accelerator.of_cuda("10.2"), target) is None


def test_a_newer_minor_cuda_is_only_a_caution():
    target = Target(arch="x86_64", cuda_driver="11.2")
    assert incompatibility(None, Accelerator.of_cuda("11.8"), target) is None
    assert "newer than the driver" in caution(Accelerator.of_cuda("11.8"), target)
    assert caution(Accelerator.of_cuda("11.2"), target) is None


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("{cpu: power9}", "no 'arch'"),
        ("{arch: ppc64le, gpus: [v10O]}", "unknown GPU"),
        ("{arch: ppc64le, cuda_driver: 535.104}", "nvidia-smi"),
        ("{arch: ppc64le, cpu: 'x; rm'}", "CPU name"),
        ("{arch: ppc64le, scratch: local}", "absolute"),
        ("{arch: ppc64le, install: {umask: 999}}", "umask"),
    ],
)
def test_bad_targets(tmp_path, entry, words):
    (tmp_path / "targets.yaml").write_text(f"targets:\n  ours: {entry}\n")
    with pytest.raises(BadInput) as caught:
        read_targets([tmp_path / "targets.yaml"])
    assert words in caught.value.message + caught.value.hint
    assert caught.value.place.line == 2


def test_cpu_levels():
    assert host.cpu_level("processor\t: 0\ncpu\t\t: POWER9, altivec supported\n") == "power9"
    assert host.cpu_level("flags\t: cx16 lahf_lm popcnt sse4_1 sse4_2 ssse3 avx\n") == "x86-64-v2"


def test_probe_prints_a_target_that_can_be_locked_for(sandbox):
    fake = sandbox.write(
        "bin/nvidia-smi",
        '#!/bin/sh\nif [ $# = 0 ]; then echo "| CUDA Version: 12.2 |"; else echo 7.0; fi\n',
    )
    fake.chmod(0o755)
    printed = sandbox.run("probe", "--name", "ours", env={"PATH": f"{fake.parent}:/usr/bin:/bin"})
    target = read_targets([sandbox.write("targets.yaml", printed.stdout)]).by_name["ours"]
    assert (target.arch, target.glibc) == (host.arch(), host.glibc())
    assert (target.cuda_driver, target.gpus) == ("12.2", ("7.0",))
    assert target.page_size == mmap.PAGESIZE
    sandbox.channel.add("alpha")
    sandbox.recipe(dependencies=["alpha"])
    assert sandbox.json("lock", "demo", "--target", "ours")["locks"][0]["variant"] == "ours-cpu"


def test_probe_does_not_call_a_node_with_an_unknown_gpu_one_with_none(sandbox):
    fake = sandbox.write("bin/nvidia-smi", "#!/bin/sh\necho NVIDIA Z9000\n")
    fake.chmod(0o755)
    probed = sandbox.json("probe", env={"PATH": f"{fake.parent}:/usr/bin:/bin"})
    assert ("gpus" in probed["target"], "Z9000" in probed["warnings"][0]) == (False, True)


@pytest.mark.parametrize("text", ["65536", '"65536"', "64K", "64 KiB"])
def test_a_page_size_is_read_as_people_write_it(sandbox, text):
    file = sandbox.write("targets.yaml", f"targets: {{arm: {{arch: aarch64, page_size: {text}}}}}")
    assert read_targets([file]).by_name["arm"].page_size == 65536


@pytest.mark.parametrize("text", ["64", "2M", "large"])
def test_an_impossible_page_size_is_refused(sandbox, text):
    sandbox.write("targets.yaml", f"targets: {{arm: {{arch: aarch64, page_size: {text}}}}}")
    sandbox.recipe(dependencies=["alpha"])
    assert "getconf PAGESIZE" in sandbox.run("lock", "demo", code=2).stderr
