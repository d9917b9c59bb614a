"""Stand-in channels shaped like OSU's, MIT's and Anaconda's, with the traps of the real ones.

The packages hold a few lines of text, and no framework.
"""

from pathlib import Path

from tests.support.channel import Channel, site_packages

RELEASES = {
    "1.2.2": {"tensorflow": "2.4.2", "pytorch": "1.7.1", "horovod": "0.21.0", "nccl": "2.7.8"},
    "1.4.1": {"tensorflow": "2.6.2", "pytorch": "1.9.0", "horovod": "0.22.1", "nccl": "2.8.3"},
}
MODULES = {"tensorflow": "tensorflow", "pytorch": "torch", "horovod": "horovod"}


def add_release(channel, release, subdir, *, pythons, cudas, versions=None, opaque=False):
    """`opaque` build strings name neither CUDA nor Python, as MIT's may not."""
    versions = versions or RELEASES[release]
    for name in ("tensorflow", "pytorch"):
        channel.add(f"_{name}_select", "1.0", subdir=subdir)
        channel.add(f"_{name}_select", "2.0", subdir=subdir)
    for number, (python, cuda) in enumerate((p, c) for p in pythons for c in cudas):
        tag = f"h{number}_1" if opaque else f"{f'cuda{cuda}' if cuda else 'cpu'}_py{python}_1"
        needs = [f"python {python}.*", f"python >={python}"]
        if cuda:
            needs.append(f"cudatoolkit {cuda}.*")
            channel.add("nccl", versions["nccl"], needs[2:], build=f"c{cuda}", subdir=subdir)

        def add(name, version, depends, module=None, build=tag, python=python, **more):
            if module:
                more["files"] = {
                    f"{site_packages(python)}/{module}.py": f"__version__ = '{version}'"
                }
            channel.add(name, version, depends, build=build, subdir=subdir, **more)

        for name in ("tensorflow", "pytorch"):
            version, select = versions[name], f"_{name}_select {'2.0' if cuda else '1.0'}"
            base = [*needs, select, "libgcc-ng 8.2.*", *(["nccl"] if cuda else [])]
            add(f"{name}-base", version, base, MODULES[name])
            # As in release 1.0.0, a metapackage says nothing of Python or CUDA.
            add(name if cuda else f"{name}-cpu", version, [f"{name}-base {version}.*", select])
        if cuda:
            limits = [f"{name} {versions[name]}.*" for name in ("tensorflow", "pytorch")]
            version = versions["horovod"]
            add("horovod", version, [*needs, "openmpi"], "horovod", constrains=limits)
            add("horovod", version, needs, "horovod", build=f"{tag}_system", build_number=9)
    channel.add("openmpi", "4.1.1" if release == "1.4.1" else "3.1.3", subdir=subdir)


def build_channels(root):
    root = Path(root)
    defaults = Channel(root / "defaults")
    osu, mit = Channel(root / "osu/1.2.2"), Channel(root / "mit", ("linux-ppc64le", "noarch"))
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
