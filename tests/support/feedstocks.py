"""The packages of an Open-CE release, with the run dependencies that their feedstocks render.

The names are those of the open-ce feedstocks' recipes: TensorFlow 2.3 to 2.7, PyTorch 1.10 and
2.1, Horovod 0.26, DeepSpeed 0.7 and 0.11, Open MPI, NCCL and cuDNN. PyTorch's companions follow
real records of release 1.9.1. A version between or after those has the nearest one's needs. The
pins on Python, CUDA and the frameworks are kept, and those on other libraries are not.
"""

from typing import NamedTuple

from tests.support.channel import site_packages

MODULES = {
    "tensorflow": "tensorflow",
    "pytorch": "torch",
    "horovod": "horovod",
    "deepspeed": "deepspeed",
}
# Each library that a package needs, with the framework version from which, or until which, it does.
_LIBRARIES = {
    "tensorflow": "tensorboard tensorflow-estimator keras>=2.6 tensorflow-io-gcs-filesystem>=2.7",
    "tensorflow-base": """absl-py astunparse gast google-pasta h5py keras-preprocessing libgcc-ng
        libstdcxx-ng numpy opt_einsum pillow protobuf python-flatbuffers>=2.4 six sqlite termcolor
        wheel wrapt""",
    "pytorch": "torchdata>=2.0",
    "pytorch-base": """cffi click filelock>=2.0 fsspec>=2.1 future<2.0 jinja2>=2.0 leveldb libgcc-ng
        libgfortran-ng libopenblas libstdcxx-ng lmdb networkx numactl numpy pillow protobuf pyyaml
        scipy sympy>=2.0 tabulate typing_extensions""",
    "torchtext": "numpy requests sentencepiece tqdm",
    "torchvision-base": "av ffmpeg jpeg libpng numpy pillow requests",
    "horovod": "cffi cloudpickle psutil pytest pyyaml six",
    "deepspeed": "hjson-py ninja numpy packaging psutil py-cpuinfo pydantic tqdm",
    "openmpi": "mpi zlib",
    "nccl": "libgcc-ng libstdcxx-ng",
}


class Rendered(NamedTuple):
    """`mpi` tells Horovod's two builds apart."""

    name: str
    version: str
    depends: list
    module: str | None = None
    constrains: tuple = ()
    mpi: str = ""

    def add_to(self, channel, python, **more):
        if self.module:
            file = f"{site_packages(python)}/{self.module}.py"
            more["files"] = {file: f"__version__ = '{self.version}'"}
        if self.constrains:
            more["constrains"] = list(self.constrains)
        # The build that is seldom wanted is the one that a solver prefers.
        more["build_number"] = 9 if self.mpi == "system" else 0
        channel.add(self.name, self.version, self.depends, **more)


def add_libraries(channel, without=()):
    """All that the frameworks need from outside their release, but for Python and CUDA."""
    entries = {entry for text in _LIBRARIES.values() for entry in text.split()}
    for name in sorted({_split(entry)[0] for entry in entries} - set(without)):
        channel.add(name, subdir="noarch", noarch="generic")


def add_shared_packages(channel, subdir, cudas, *, nccl="2.0", openmpi="4.1.1"):
    """Those that are built once for each CUDA version, or for None, whatever the Python."""
    for name in ("tensorflow", "pytorch"):
        channel.add(f"_{name}_select", "1.0", build="cpu_2", subdir=subdir)
        channel.add(f"_{name}_select", "2.0", build="cuda_2", subdir=subdir)
    for cuda in cudas:
        toolkit = [f"cudatoolkit {cuda}.*"] if cuda else []
        where = {"build": f"cuda{cuda}_2" if cuda else "cpu_2", "subdir": subdir}
        channel.add("openmpi", openmpi, [*toolkit, *_libraries("openmpi")], **where)
        if cuda:
            channel.add("nccl", nccl, [*toolkit, *_libraries("nccl")], **where)
            channel.add("cudnn", f"8.0_{cuda}", toolkit, **where)


def render(versions, python, cuda, *, bare=False, cpu_horovod=False, deepspeed_names_cuda=False):
    """One variant's packages. `cuda` is None for CPUs.

    A `bare` metapackage names neither Python nor CUDA, as in release 1.0.0. DeepSpeed names CUDA
    from release 1.11.2 on. No feedstock builds Horovod for CPUs, but a channel might.
    """
    major, minor = python.split(".")
    interpreter = [f"python {python}.*", f"python >={python},<{major}.{int(minor) + 1}.0a0"]
    toolkit = [f"cudatoolkit {cuda}.*"] if cuda else []
    nccl = ["nccl"] if cuda else []
    pins = {name: f"{name} {_series(version)}" for name, version in versions.items()}
    for name, version in versions.items():
        own = _libraries(name, version)
        if name in ("tensorflow", "pytorch"):
            select = f"_{name}_select {'2.0' if cuda else '1.0'}.*"
            base = [*interpreter, select, *toolkit, *nccl, *(["cudnn"] if cuda else [])]
            base += _libraries(f"{name}-base", version)
            yield Rendered(f"{name}-base", version, base, MODULES[name])
            if name == "pytorch":
                companions = list(_companions(version, interpreter, select, toolkit))
                yield from companions
                own += [f"{each.name} {_series(each.version)}" for each in companions]
            own += [f"{name}-base {version}.*", select]
            own += [] if bare else [interpreter[0], *toolkit]
            yield Rendered(name if cuda else f"{name}-cpu", version, own)
        elif name == "horovod" and (cuda or cpu_horovod):
            own += [*interpreter, *toolkit, *nccl]
            limits = tuple(pins[each] for each in ("tensorflow", "pytorch") if each in pins)
            yield Rendered(name, version, [*own, "openmpi"], name, limits, "openmpi")
            yield Rendered(name, version, own, name, limits, "system")
        elif name == "deepspeed" and cuda:
            own += [*interpreter, pins["pytorch"], *(toolkit if deepspeed_names_cuda else [])]
            yield Rendered(name, version, own, name)


def _companions(version, interpreter, select, toolkit):
    """They bear PyTorch's version here, so that a channel can hold several releases."""
    needs = [*interpreter, f"pytorch-base {_series(version)}"]
    text = [*needs, *_libraries("torchtext")]
    if _numbers(version) < (2,):
        yield Rendered("torchtext", version, text)
    else:
        yield Rendered("torchtext-base", version, [*text, select])
    vision = [*needs, select, *toolkit, *_libraries("torchvision-base")]
    yield Rendered("torchvision-base", version, vision)


def _libraries(package, version="0"):
    return [
        name
        for name, is_from, limit in map(_split, _LIBRARIES[package].split())
        if (_numbers(version) >= _numbers(limit)) == is_from
    ]


def _split(entry):
    name, until, limit = entry.partition("<")
    if not until:
        name, _, limit = entry.partition(">=")
    return name, not until, limit or "0"


def _numbers(version):
    return tuple(map(int, version.split(".")))


def _series(version):
    return f"{version.rpartition('.')[0]}.*"
