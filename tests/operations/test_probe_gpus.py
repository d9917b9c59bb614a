"""Which GPUs `probe` finds, from imitations of sysfs and of the vendors' tools."""

import pytest

from envbuild.operations.probe_gpus import find_gpus
from tests.activation.prefixes import Listener, write_files

ROCMINFO = """\
Agent 1
  Name:                    AMD EPYC 7A53 64-Core Processor
  Marketing Name:          AMD EPYC 7A53 64-Core Processor
Agent 2
  Name:                    gfx90a
  Marketing Name:          AMD Instinct MI210
      Name:                    amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-
      Name:                    amdgcn-amd-amdhsa--gfx9-4-generic
"""
AMD_SMI = "GPU: 0\n    ASIC:\n        MARKET_NAME: {}\n        TARGET_GRAPHICS_VERSION: {}\n"
XPU_SMI = "| 0         | Device Name: Intel(R) {}          |\n|           | Vendor Name: Intel |\n"
BMC = ("0000:03:00.0", 0x1A03, 0x2000, 0x0300)


class Node:
    def __init__(self, path):
        self.path, self.listener = path, Listener()

    def tool(self, name, output, more=""):
        file = write_files(self.path, {name: f"#!/bin/sh\n{more}\necho '{output}'\n"}) / name
        file.chmod(0o755)

    def nvidia(self, name, capability):
        self.tool("nvidia-smi", name, f"case $1 in *compute_cap) echo {capability}; exit;; esac")

    def kfd(self, *gpus):
        nodes = ["simd_count 0\ngfx_target_version 0\nvendor_id 0\ndevice_id 0\n"]
        for version, device in gpus:
            nodes.append(
                f"simd_count 440\ngfx_target_version {version}\nvendor_id 4098\ndevice_id {device}"
            )
        files = {f"{number}/properties": text for number, text in enumerate(nodes)}
        write_files(self.path / "class/kfd/kfd/topology/nodes", files)

    def pci(self, address, vendor, device, kind):
        files = {"vendor": f"{vendor:#x}\n", "device": f"{device:#x}\n", "class": f"{kind:#x}00\n"}
        write_files(self.path / "bus/pci/devices" / address, files)

    def find(self):
        found = find_gpus(self.listener, self.path)
        return found.known, found.unknown


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    return Node(tmp_path)


@pytest.mark.parametrize(
    ("name", "capability", "entry"),
    [
        ("NVIDIA GH200 480GB", "9.0", "gh200"),
        ("NVIDIA GeForce RTX 4090", "8.9", "8.9"),
        ("Tesla V100-SXM2-32GB", "unknown field", "v100"),
    ],
)
def test_an_nvidia_gpu_has_its_own_models_name(node, name, capability, entry):
    node.nvidia(name, capability)
    assert node.find() == ([entry], [])


@pytest.mark.parametrize(
    ("version", "device", "entry"),
    [
        (90010, 0x7408, "mi250x"),
        (90402, 0x74A0, "mi300a"),
        (110000, 1, "gfx1100"),
        (0, 0x738C, "mi100"),
    ],
)
def test_the_kernel_names_amds_gpus_with_no_tool(node, version, device, entry):
    node.kfd((version, device), (version, device))
    assert node.find() == ([entry], [])


@pytest.mark.parametrize(
    ("tool", "output", "entry"),
    [
        ("rocminfo", ROCMINFO, "mi210"),
        ("amd-smi", AMD_SMI.format("AMD Instinct MI325X", "gfx942"), "mi325x"),
        ("amd-smi", AMD_SMI.format("Navi 33 [Radeon Pro W7500]", "gfx1102"), "gfx1102"),
        ("rocm-smi", "GPU[0]\t: Card series: \tAMD INSTINCT MI250 (MCM) OAM", "mi250"),
        ("rocm-smi", "GPU[0]\t: GFX Version: \tgfx908", "gfx908"),
        ("xpu-smi", XPU_SMI.format("Data Center GPU Max 1100"), "max1100"),
        ("xpu-smi", XPU_SMI.format("Data Center GPU Max 1450"), "pvc"),
        ("xpu-smi", XPU_SMI.format("Data Center GPU Flex 170"), "dg2"),
        ("xpu-smi", XPU_SMI.format("Arc(TM) Pro B60 Graphics"), "bmg"),
    ],
)
def test_the_vendors_tools_name_what_the_kernel_does_not_show(node, tool, output, entry):
    node.tool(tool, output)
    assert node.find() == ([entry], [])


@pytest.mark.parametrize(
    ("ids", "entry"), [((0x8086, 0x0BD5, 0x0380), "max1550"), ((0x1002, 0x74A1, 0x1200), "mi300x")]
)
def test_the_bus_names_a_gpu_that_has_no_driver(node, ids, entry):
    node.pci(*BMC)
    node.pci("0000:29:00.0", *ids)
    assert node.find() == ([entry], [])


def test_chips_that_serve_a_screen_are_no_gpus(node):
    node.pci(*BMC)
    node.pci("0000:00:02.0", 0x8086, 0x4680, 0x0300)
    node.pci("0000:04:00.0", 0x1002, 0x515E, 0x0300)
    node.pci("0000:05:00.0", 0x1002, 0x164E, 0x0380)
    node.pci("0000:06:00.0", 0x10DE, 0x1AF1, 0x0680)
    node.kfd((100306, 0x164E))
    node.tool("xpu-smi", XPU_SMI.format("UHD Graphics 770"))
    assert (node.find(), node.listener.warnings) == (([], []), [])


@pytest.mark.parametrize(
    "ids", [(0x10DE, 0x20B0, 0x0302), (0x1002, 1, 0x1200), (0x8086, 1, 0x0380)]
)
def test_a_gpu_that_nothing_names_is_still_reported(node, ids):
    node.tool("nvidia-smi", "", "echo No devices were found; exit 6")
    node.pci("0000:29:00.0", *ids)
    known, (unknown,) = node.find()
    assert known == [] and f"0x{ids[1]:04x}" in unknown and unknown in node.listener.warnings[0]


def test_a_data_centres_gpus_win_over_another_vendors_display_card(node):
    node.nvidia("NVIDIA T400", "7.5")
    node.kfd((90010, 0x740F))
    assert node.find() == (["mi210"], [])
    assert "leaves out NVIDIA's" in node.listener.warnings[0]


@pytest.mark.parametrize(
    ("tool", "output", "key", "variant"),
    [
        ("rocminfo", ROCMINFO, {"rocm": "6.4"}, "ours-rocm6.4"),
        ("xpu-smi", XPU_SMI.format("Data Center GPU Max 1550"), {"xpu": True}, "ours-xpu"),
    ],
)
def test_the_printed_target_locks(sandbox, tool, output, key, variant):
    Node(sandbox.path / "tools").tool(tool, output)
    env = {"PATH": str(sandbox.path / "tools")}
    sandbox.write("targets.yaml", sandbox.run("probe", "--name", "ours", env=env).stdout)
    sandbox.channel.add("alpha")
    sandbox.recipe(dependencies=["alpha"], **key)
    assert sandbox.json("lock", "demo")["locks"][0]["variant"] == variant
