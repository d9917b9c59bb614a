"""Stand-in channels shaped like OSU's, MIT's and Anaconda's, with the traps of the real ones.

The packages hold a few lines of text, and no framework.
"""

from pathlib import Path

from tests.support.channel import Channel
from tests.support.feedstocks import add_libraries, add_shared_packages, render

RELEASES = {
    "1.2.2": {"tensorflow": "2.4.2", "pytorch": "1.7.1", "horovod": "0.21.0", "nccl": "2.7.8"},
    "1.4.1": {"tensorflow": "2.6.2", "pytorch": "1.9.0", "horovod": "0.22.1", "nccl": "2.8.3"},
}


def add_release(channel, release, subdir, *, pythons, cudas, versions=None, opaque=False):
    """`opaque` build strings name neither CUDA nor Python, as MIT's may not."""
    frameworks = dict(versions or RELEASES[release])
    openmpi = "4.1.1" if release == "1.4.1" else "3.1.3"
    add_shared_packages(channel, subdir, cudas, nccl=frameworks.pop("nccl"), openmpi=openmpi)
    for number, (python, cuda) in enumerate((p, c) for p in pythons for c in cudas):
        tag = f"h{number}_1" if opaque else f"{f'cuda{cuda}' if cuda else 'cpu'}_py{python}_1"
        for each in render(frameworks, python, cuda):
            # Release 1.2.2 pins it so, which rules out the newest patch of Python.
            depends = [f"{d} 8.2.*" if d == "libgcc-ng" else d for d in each.depends]
            build = f"{tag}_system" if each.mpi == "system" else tag
            each._replace(depends=depends).add_to(channel, python, build=build, subdir=subdir)


def build_channels(root):
    root = Path(root)
    defaults = Channel(root / "defaults")
    osu, mit = Channel(root / "osu/1.2.2"), Channel(root / "mit", ("linux-ppc64le", "noarch"))
    add_libraries(defaults, without=["libgcc-ng"])
    for subdir in ("linux-ppc64le", "linux-64"):
        for version in ("3.6.13", "3.7.11", "3.8.11", "3.9.7"):
            defaults.add_python(version, subdir)
        defaults.add("python", "3.8.18", ["libgcc-ng >=11"], subdir=subdir)
        for name, version in (("libgcc-ng", "8.2.0"), ("libgcc-ng", "11.2.0"), ("nccl", "2.99")):
            defaults.add(name, version, subdir=subdir)
        for version in ("10.2.89", "11.0.221"):
            defaults.add("cudatoolkit", version, subdir=subdir, constrains=[f"__cuda >={version}"])
        defaults.add("pytorch", "1.13.1", ["python"], build="cpu_0", subdir=subdir)
        add_release(osu, "1.2.2", subdir, pythons=["3.8", "3.7"], cudas=["10.2", "11.0", None])
    for release in RELEASES:
        pythons = ["3.8", "3.6"] if release == "1.2.2" else ["3.9", "3.8"]
        add_release(mit, release, "linux-ppc64le", pythons=pythons, cudas=["10.2"], opaque=True)
    return {"osu": osu, "mit": mit, "defaults": defaults}
