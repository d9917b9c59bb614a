"""Stand-in channels that hold what OSU announced for each Open-CE release, or a variation of it.

The versions are from OSU's announcements, and never from envbuild's own table. The packages hold
a few lines of text, and no framework.
"""

import random
from pathlib import Path
from typing import NamedTuple

from tests.support.channel import Channel
from tests.support.feedstocks import add_libraries, add_shared_packages, render

SUBDIRS = {"ppc64le": "linux-ppc64le", "x86_64": "linux-64"}
POWER, BOTH = ("ppc64le",), ("ppc64le", "x86_64")
DEFAULTS = ("tensorflow", "pytorch", "horovod")
PYTHONS = ("3.6", "3.7", "3.8", "3.9", "3.10", "3.11", "3.12")
CUDAS = ("10.2", "11.0", "11.1", "11.2", "11.4", "11.6", "11.8", "12.2", "12.4")


class Contents(NamedTuple):
    """What one release's channel holds. `cudas` has "none" for CPU builds."""

    arches: tuple
    pythons: tuple
    cudas: tuple
    versions: dict
    cpu_horovod: bool = False
    opaque: bool = False  # Build strings name neither Python nor CUDA.
    bare: bool = False  # Metapackages depend on neither Python nor CUDA.
    extension: str = ".tar.bz2"
    deepspeed_names_cuda: bool = False

    def frameworks(self, cuda):
        """The versions that a lock of the default frameworks must have."""
        names = [n for n in DEFAULTS if n != "horovod" or cuda != "none" or self.cpu_horovod]
        return {name: self.versions[name] for name in names if name in self.versions}


def _announced(arches, pythons, cudas, *versions):
    names = ("tensorflow", "pytorch", "horovod", "deepspeed")
    stated = {name: version for name, version in zip(names, versions, strict=False) if version}
    return Contents(arches, tuple(pythons.split()), (*cudas.split(), "none"), stated)


# Where an announcement names no CUDA, the stand-in has the 10.2 that those years' nodes ran.
ANNOUNCED = {
    "1.0.0": _announced(BOTH, "3.6 3.7 3.8", "10.2", "2.3.1", "1.6.0")._replace(bare=True),
    "1.1.1": _announced(BOTH, "3.6 3.7 3.8", "10.2", "2.4.0", "1.7.1"),
    "1.2.0": _announced(BOTH, "3.6 3.7 3.8", "10.2", "2.4.1", "1.7.1", "0.21.0"),
    "1.2.2": _announced(BOTH, "3.6 3.7 3.8", "10.2", "2.4.2", "1.7.1", "0.21.0"),
    "1.3.1": _announced(BOTH, "3.6 3.7 3.8", "10.2", "2.5.1", "1.8.1", "0.21.0"),
    "1.5.0": _announced(BOTH, "3.7 3.8 3.9", "10.2 11.2", "2.7.0", "1.10.0", "0.23.0"),
    "1.5.1": _announced(BOTH, "3.7 3.8 3.9", "10.2", "2.7.0", "1.10.1", "0.23.0"),
    "1.6.1": _announced(BOTH, "3.8 3.9", "11.2", "2.8.0", "1.10.2", "0.23.0"),
    "1.7.2": _announced(BOTH, "3.8 3.9 3.10", "11.4", "2.9.2", "1.12.1", "0.25.0"),
    "1.9.1": _announced(POWER, "3.9 3.10", "11.8", "2.12.0", "2.0.1", "0.28.0", "0.8.3"),
    "1.9.3": _announced(POWER, "3.9 3.10", "11.8", "2.12.0", "2.0.1", "0.28.0", "0.8.3"),
    "1.10.0": _announced(BOTH, "3.9 3.10 3.11", "11.8 12.2", "2.13.0", "2.0.1", None, "0.10.0"),
    "1.11.0": _announced(POWER, "3.10 3.11", "12.2", "2.14.1", "2.1.2", "0.28.1", "0.11.1"),
    "1.11.2": _announced(BOTH, "3.10 3.11", "11.8 12.2", "2.14.1", "2.1.2", "0.28.1", "0.11.1"),
    "1.11.5": _announced(BOTH, "3.10 3.11", "12.2", "2.14.1", "2.1.2", "0.28.1", "0.15.1"),
    "1.11.6": _announced(BOTH, "3.11", "12.2", "2.14.1", "2.1.2", "0.28.1", "0.15.1"),
}
for _release in ("1.11.2", "1.11.5", "1.11.6"):
    ANNOUNCED[_release] = ANNOUNCED[_release]._replace(deepspeed_names_cuda=True)
# We have no full announcement of these two. Their versions are those of Open-CE's build recipes.
UNANNOUNCED = {
    "1.4.1": _announced(BOTH, "3.7 3.8 3.9", "10.2 11.2", "2.6.2", "1.9.1", "0.22.1"),
    "1.8.0": _announced(POWER, "3.9 3.10", "11.4", "2.10.1", "1.13.0", "0.26.1", "0.7.5"),
}


def varied(contents, seed):
    """The same release as a live channel might hold it."""
    chance = random.Random(seed)

    def some(values):
        return tuple(chance.sample(values, chance.randint(1, 2)))

    def patched(version):
        head, _, patch = version.rpartition(".")
        return f"{head}.{int(patch) + chance.choice([0, 1, 2])}"

    versions = {name: patched(version) for name, version in contents.versions.items()}
    if chance.random() < 0.2:
        versions.pop("horovod", None)
    return Contents(
        BOTH,
        some(PYTHONS),
        (*some(CUDAS), "none"),
        versions,
        *(chance.random() < 0.5 for _ in range(3)),
        chance.choice([".tar.bz2", ".conda"]),
        chance.random() < 0.5,
    )


def add_contents(channel, contents):
    cudas = [None if cuda == "none" else cuda for cuda in contents.cudas]
    for arch in contents.arches:
        add_shared_packages(channel, SUBDIRS[arch], cudas)
        for python in contents.pythons:
            for cuda in cudas:
                _add_variant(channel, contents, SUBDIRS[arch], python, cuda)
    return channel


def _add_variant(channel, contents, subdir, python, cuda):
    tag = f"{f'cuda{cuda}' if cuda else 'cpu'}_py{python.replace('.', '')}"
    tag = f"h{random.Random(tag).getrandbits(28):07x}" if contents.opaque else tag
    traits = {
        key: getattr(contents, key) for key in ("bare", "cpu_horovod", "deepspeed_names_cuda")
    }
    for each in render(contents.versions, python, cuda, **traits):
        build = "_".join(filter(None, [tag, each.mpi, "1"]))
        each.add_to(channel, python, build=build, subdir=subdir, extension=contents.extension)


def add_osu_release(root, release, contents):
    folders = [*(SUBDIRS[arch] for arch in contents.arches), "noarch"]
    channel = add_contents(Channel(Path(root) / "osu" / release, folders), contents)
    links = "".join(
        f'<tr><td><a href="{path.name}/">{path.name}/</a></td></tr>\n'
        for path in sorted(channel.path.parent.glob("*/"))
        if path.is_dir()
    )
    (channel.path.parent / "index.html").write_text(
        f'<table><a href="?C=N;O=D">Name</a><a href="../">Parent Directory</a>\n{links}</table>'
    )
    return channel


def add_companions(root):
    """Anaconda's defaults, whose newer CPU-only frameworks must never win, and conda-forge."""
    defaults = Channel(Path(root) / "defaults")
    add_libraries(defaults)
    for subdir in SUBDIRS.values():
        for python in PYTHONS:
            defaults.add_python(f"{python}.7", subdir)
        for cuda in CUDAS:
            defaults.add("cudatoolkit", f"{cuda}.2", subdir=subdir, constrains=[f"__cuda >={cuda}"])
        for name in (*DEFAULTS, "tensorflow-cpu", "pytorch-cpu", "pytorch-base", "tensorflow-base"):
            defaults.add(name, "9.0", ["python"], build="cpu_0", subdir=subdir)
    return defaults, Channel(Path(root) / "conda-forge")
