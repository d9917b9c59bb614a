"""Tiny wheels with the names, versions and requirements of PyTorch's, JAX's and NVIDIA's."""

import re

from tests.support.channel import Index

ON_X86 = 'platform_system == "Linux" and platform_machine == "x86_64"'
RUNTIMES = {"cu118": "11.8.89", "cu126": "12.6.77", "cu128": "12.8.90", "cu129": "12.9.79"}
VISION = {"2.7.0": "0.22.0", "2.8.0": "0.23.0"}


def torch_needs(tag):
    """What PyTorch's build for an accelerator requires, as names and versions."""
    if tag == "cu130":
        return {"cuda-toolkit": "13.0.2", "nvidia-cudnn-cu13": "9.15.1.9"}
    if tag in RUNTIMES:
        major = tag[2:4]
        return {
            f"nvidia-cuda-runtime-cu{major}": RUNTIMES[tag],
            f"nvidia-cudnn-cu{major}": "9.5.1.17",
        }
    if tag.startswith("rocm"):
        return {"pytorch-triton-rocm": "3.4.0"}
    return {"pytorch-triton-xpu": "3.4.0", "intel-sycl-rt": "2025.1.1"} if tag == "xpu" else {}


def torch_files(tag, sm=()):
    """The files in which PyTorch says what it was built for. `sm` are its CUDA architectures."""
    cuda = re.sub(r"cu(\d\d)(\d)", r"\1.\2", tag) if tag.startswith("cu") else None
    hip = f"{tag[4:]}.43482" if tag.startswith("rocm") else None
    flags = ";".join(f"-gencode;arch=compute_{number},code=sm_{number}" for number in sm)
    return {
        "torch/__init__.py": "from torch import version\n",
        "torch/version.py": f"cuda = {cuda!r}\nhip = {hip!r}\n",
        "torch/include/ATen/cuda/CUDAConfig.h": f'#define NVCC_FLAGS_EXTRA "{flags}"\n',
    }


def add_once(index, name, version, *arguments, **options):
    if not list((index.path / "files").glob(f"{name.replace('-', '_')}-{version}-py3-none-any*")):
        index.add(name, version, *arguments, **options)


def add_torch(index, version, tag, *, local=True, sm=(), libraries=None, arch=None, marker=""):
    """Add one build of torch. What it requires goes to `libraries`, or to the same index."""
    needs = torch_needs(tag)
    requires = [f"{name}=={at}" + (marker and f"; {marker}") for name, at in needs.items()]
    index.add(
        "torch",
        f"{version}+{tag}" if local else version,
        requires,
        files=torch_files("cpu" if marker and arch == "aarch64" else tag, sm),
        tag=f"py3-none-manylinux_2_28_{arch}" if arch else "py3-none-any",
    )
    for name, at in needs.items():
        add_once(libraries or index, name, at)


def add_pypi_torch(index):
    """PyPI's releases. Up to 2.10.0, those for aarch64 are CPU builds."""
    releases = {
        "2.7.1": ("cu126", (50, 60, 70, 75, 80, 86, 90)),
        "2.8.0": ("cu128", (70, 75, 80, 86, 90, 100, 120)),
        "2.10.0": ("cu128", (70, 75, 80, 86, 90, 100, 120)),
        "2.11.0": ("cu130", (75, 80, 86, 90, 100, 120)),
    }
    for version, (tag, sm) in releases.items():
        for arch in ("x86_64", "aarch64"):
            marker = "" if tag == "cu130" else ON_X86
            code = () if marker and arch == "aarch64" else sm
            add_torch(index, version, tag, local=False, sm=code, arch=arch, marker=marker)


def add_pytorch_index(directory, pypi, tags):
    """PyTorch's own index, with `TAG/simple` for each accelerator. Only it has Triton's builds."""
    for tag in tags:
        index = Index(directory / tag)
        for version, vision in VISION.items():
            add_torch(index, version, tag, libraries=pypi if tag.startswith("cu") else None)
            index.add("torchvision", f"{vision}+{tag}", [f"torch=={version}+{tag}"])


def add_jax(index, version="0.6.2", majors=(12,)):
    requires = [f"jaxlib=={version}"]
    for major in majors:
        plugin = f"jax-cuda{major}-plugin"
        requires.append(f'{plugin}[with-cuda]=={version}; extra == "cuda{major}"')
        cudnn = f'nvidia-cudnn-cu{major}>=9.5; extra == "with-cuda"'
        index.add(plugin, version, [cudnn], extras=["with-cuda"])
        for at in ("9.10.2.21", "9.12.0.46"):
            add_once(index, f"nvidia-cudnn-cu{major}", at)
    requires.append(f'jax-rocm60-plugin=={version}; extra == "rocm"')
    index.add("jax-rocm60-plugin", version)
    extras = ["cpu", "rocm", *(f"cuda{major}" for major in majors)]
    index.add("jax", version, requires, extras=extras)
    index.add("jaxlib", version)
