"""`make rehearse`: lock, create and activate the bundled recipes whose channels are out of reach.

It all happens on stand-ins, so it proves envbuild's steps and nothing about the real software.
"""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

import envbuild
from envbuild.config.workspace import WorkspaceFiles, bundled_directory
from envbuild.util import host
from envbuild.util.files import remove
from tests.support.announced import (
    ANNOUNCED,
    SUBDIRS,
    UNANNOUNCED,
    add_companions,
    add_osu_release,
    varied,
)
from tests.support.channel import Channel, Index, script, site_packages, wheel
from tests.support.feedstocks import MODULES
from tests.support.gpu_wheels import add_pytorch_index

RELEASES = ANNOUNCED | UNANNOUNCED
RECIPES = (
    *(f"opence-{r}" for r in RELEASES),
    "wmlce-1.7.0",
    "deepspeed-power",
    "intel-bert",
    "pytorch",
    "pytorch-power",
)
ONEAPI = {
    "compiler": "CMPLR_ROOT",
    "mkl": "MKLROOT",
    "tbb": "TBBROOT",
    "mpi": "I_MPI_ROOT",
    "ccl": "CCL_ROOT",
}
_XPU = "import types\nxpu = types.SimpleNamespace(device_count=lambda: 0)\n"
INTEL_WHEELS = {
    "torch": ("1.13.0a0+git6c9b55e", {"torch.py": _XPU}),
    "torchvision": ("0.14.1a0", None),
    "intel_extension_for_pytorch": ("1.13.120+xpu", None),
    "oneccl_bind_pt": ("1.13.200+gpu", {"oneccl_bindings_for_pytorch.py": ""}),
}
PYTORCH_BUILDS = {
    "rehearsal-h100": "2.8.0+cu128",
    "rehearsal-mi250x": "2.8.0+rocm6.4",
    "rehearsal-max": "2.8.0+xpu",
    "rehearsal-cpu": "2.8.0+cpu",
}
WMLCE_FRAMEWORKS = {
    "tensorflow": ("2.1.0", "class test: is_built_with_cuda = staticmethod(lambda: True)"),
    "pytorch": ("1.3.1", "class version: cuda = '10.2'"),
    "horovod": ("0.19.0", ""),
}


class Warnings(envbuild.Reporter):
    def __init__(self):
        self.heard = []

    def warning(self, text):
        self.heard.append(text)


class Rehearsal:
    """A workspace whose channels are all stand-ins. A `seed` varies the Open-CE releases."""

    def __init__(self, directory, seed=None):
        self.directory = Path(directory).absolute()
        self.channels = self.directory / "channels"
        self.contents = {
            # deepspeed-power states its CUDA version, so its release stays as it was announced.
            release: each
            if seed is None or release == "1.9.1"
            else varied(each, f"{seed}{release}")
            for release, each in RELEASES.items()
        }
        for release, contents in self.contents.items():
            add_osu_release(self.channels, release, contents)
        conda_forge = add_companions(self.channels)[1]
        _add_build_tools(conda_forge)
        for subdir in SUBDIRS.values():
            conda_forge.add_python("3.12.7", subdir)
        _add_wmlce(Channel(self.channels / "wmlce"))
        self._add_intel()
        self._add_wheels()
        names = ("mit", "defaults", "conda-forge", "wmlce", "nvidia", "pytorch")
        entries = {"osu": "osu/{release}"} | {name: name for name in names}
        indexes = {"pytorch": "whl/{accelerator}/simple", "ibm-power": "ibm/simple"}
        document = {"channels": entries, "pypi": {"index": "pypi/simple", "indexes": indexes}}
        (self.channels / "channels.yaml").write_text(yaml.safe_dump(document))
        self.warnings = Warnings()
        self.workspace = envbuild.Workspace(
            self.directory,
            channels=self.channels / "channels.yaml",
            root=self.directory / "envs",
            cache=self.directory / "cache",
            reporter=self.warnings,
        )

    def run(self, recipe):
        """Returns the variants that it locked, created and activated."""
        if release := self.contents.get(recipe.removeprefix("opence-")):
            return [self._opence(recipe, release, arch) for arch in release.arches]
        if recipe == "wmlce-1.7.0":
            return [self._wmlce(recipe, arch) for arch in SUBDIRS]
        if recipe == "pytorch":
            return [self._pytorch(recipe, *pair) for pair in PYTORCH_BUILDS.items()]
        if recipe == "pytorch-power":
            return [self._pytorch(recipe, "power9-v100", "2.8.0")]
        return [
            {"deepspeed-power": self._deepspeed, "intel-bert": self._intel_bert}[recipe](recipe)
        ]

    def _pytorch(self, recipe, target, version):
        arch = "ppc64le" if target.startswith("power") else "x86_64"
        variant, _, prefix = self._through(recipe, arch, {"target": target})
        assert list(prefix.glob(f"lib/python*/site-packages/torch-{version}.dist-info"))
        return variant

    def _add_wheels(self):
        pypi = Index(self.channels / "pypi")
        add_pytorch_index(self.channels / "whl", pypi, ["cpu", "cu128", "rocm6.4", "xpu"])
        pypi.add("numpy", "2.3.0")
        ibm = Index(self.channels / "ibm")
        ibm.add("torch", "2.8.0", ["openblas==0.3.29"], tag="cp312-cp312-linux_ppc64le")
        for name, version in (("openblas", "0.3.29"), ("numpy", "2.2.6")):
            ibm.add(name, version, tag="cp312-cp312-linux_ppc64le")

    def _opence(self, recipe, contents, arch):
        variant, _, prefix = self._through(recipe, arch, {"arch": arch})
        for name, version in contents.frameworks("any").items():
            (module,) = prefix.glob(f"lib/python*/site-packages/{MODULES[name]}.py")
            assert version in module.read_text(), f"{name} is not {version}"
        assert "-cuda" in variant
        return variant

    def _wmlce(self, recipe, arch):
        self.workspace.lock(recipe, arch=arch)
        assert any("Open-CE" in text for text in self.warnings.heard), "no successor is named"
        try:
            self.workspace.create(recipe, arch=arch, foreign=arch != host.arch())
        except envbuild.BadInput as refusal:
            hint = refusal.hint
        else:
            hint = "it was installed without consent"
        assert "--accept-license wmlce" in hint, hint
        variant, _, prefix = self._through(recipe, arch, {"arch": arch}, accept_license=["wmlce"])
        assert arch != host.arch() or (prefix / "accepted").exists()
        return variant

    def _deepspeed(self, recipe):
        # The stand-in compilers compile nothing, so the recipe's checks could not pass on POWER.
        variant, env, prefix = self._through(recipe, "ppc64le", {"arch": "ppc64le"}, verify=False)
        for name, file in (("CPATH", "libaio.h"), ("LIBRARY_PATH", "libaio.so")):
            found = [Path(folder, file).resolve() for folder in env[name].split(":")]
            assert any(path.is_file() and prefix in path.parents for path in found), name
        return variant

    def _intel_bert(self, recipe):
        variant, env, _ = self._through(recipe, "x86_64", {"target": "rehearsal-max"})
        for component, name in ONEAPI.items():
            assert (
                Path(env[name]).resolve()
                == (self.directory / "oneapi" / component / "2023.1.0").resolve()
            )
        assert env["Tile"] == "2"
        return variant

    def _through(self, recipe, arch, options, **creating):
        (locked,) = self.workspace.lock(recipe, **options)
        self._assert_frameworks(recipe, locked)
        created = self.workspace.create(recipe, foreign=arch != host.arch(), **options, **creating)
        prefix = Path(created.prefix).resolve()
        printed = subprocess.check_output(
            ["bash", "-c", 'set -e; . "$0/activate.sh"; env -0', prefix],
            env={"PATH": os.defpath, "HOME": str(self.directory), "USER": "admin"},
            stderr=subprocess.DEVNULL,
            text=True,
        )
        env = dict(entry.split("=", 1) for entry in printed.split("\0") if entry)
        assert Path(env["CONDA_PREFIX"]).resolve() == prefix
        assert prefix / "bin" in [Path(folder).resolve() for folder in env["PATH"].split(":")]
        return locked.variant, env, prefix

    def _assert_frameworks(self, recipe, locked):
        """A release's recipe names none, and gets the default ones that its channel has."""
        held = self.contents.get(recipe.removeprefix("opence-"))
        named = WorkspaceFiles(directory=self.directory).recipes.load(recipe).frameworks
        entries = yaml.safe_load(Path(locked.path, "conda-lock.yml").read_text())["package"]
        absent = {*(held.frameworks("any") if held else named)} - {e["name"] for e in entries}
        assert not absent, f"the lock lacks {', '.join(sorted(absent))}"

    def _add_intel(self):
        page = self.channels / "intel"
        page.mkdir()
        links = []
        for name, (version, files) in INTEL_WHEELS.items():
            filename, data = wheel(name, version, files=files, tag="cp39-cp39-linux_x86_64")
            (page / filename).write_bytes(data)
            links.append(f'<a href="{filename.replace("+", "%2B")}">{filename}</a>')
        (page / "index.html").write_text("\n".join(links))
        index = Index(self.channels / "pypi")
        for name in ("torch", "batchgenerators", "medpy", "pandas", "tensorboard"):
            index.add(name, "2.0")
        index.add("scipy", "1.6.2")
        index.add("simpleitk", files={"SimpleITK.py": ""})
        index.add("scikit-learn", files={"sklearn.py": ""})
        # Only the page's address differs from the bundled recipe, so that Intel is not contacted.
        bundled = (bundled_directory() / "recipes/intel-bert.yaml").read_text()
        text, count = re.subn(r"(?<=--find-links )\S+", (page / "index.html").as_uri(), bundled)
        assert count == 1
        _write(self.directory / "recipes/intel-bert.yaml", text)
        for component, variable in ONEAPI.items():
            home = self.directory / "oneapi" / component / "2023.1.0"
            _write(home / "env/vars.sh", f'export {variable}="{home}"\n')
            home.with_name("latest").symlink_to(home.name)
        oneapi = str(self.directory / "oneapi")
        nodes = {"h100": ["h100"], "mi250x": ["mi250x"], "max": ["max1550"], "cpu": []}
        targets = {f"rehearsal-{name}": {"arch": "x86_64", "gpus": nodes[name]} for name in nodes}
        targets["rehearsal-max"]["oneapi_root"] = oneapi
        _write(self.directory / "targets.yaml", yaml.safe_dump({"targets": targets}))


def _write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def _add_build_tools(channel):
    power = {"subdir": "linux-ppc64le"}
    channel.add("libaio", files={"include/libaio.h": "", "lib/libaio.so": ""}, **power)
    for name in ("gcc_linux-ppc64le", "gxx_linux-ppc64le", "ninja"):
        channel.add(name, "11.4.0", **power)
    channel.add_python("3.9.7")


def _add_wmlce(channel):
    asking = script('[ "$IBM_POWERAI_LICENSE_ACCEPT" = yes ] && : > "$PREFIX/accepted"')
    for subdir in SUBDIRS.values():
        channel.add(
            "powerai-license",
            "1.7.0",
            subdir=subdir,
            files={"bin/.powerai-license-post-link.sh": asking},
        )
        channel.add("powerai-release", "1.7.0", ["powerai-license"], subdir=subdir)
        for name, (version, text) in WMLCE_FRAMEWORKS.items():
            files = {f"{site_packages('3.7')}/{MODULES[name]}.py": text}
            needs = ["python 3.7.*", "cudatoolkit 10.2.*", "powerai-release 1.7.0.*"]
            channel.add(name, version, needs, subdir=subdir, files=files)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="an earlier rehearsal there is replaced")
    parser.add_argument("--seed", help="vary what the Open-CE channels hold")
    options = parser.parse_args(arguments)
    for name in ("channels", "envs", "locks", "oneapi") if _is_rehearsal(options.directory) else ():
        remove(options.directory / name)
    rehearsal, failures = Rehearsal(options.directory, options.seed), 0
    for recipe in RECIPES:
        try:
            outcome = ", ".join(rehearsal.run(recipe))
        except (envbuild.EnvbuildError, AssertionError, subprocess.CalledProcessError) as error:
            outcome, failures = f"FAILED: {error!r}", failures + 1
        print(f"{recipe:16} {outcome}", flush=True)
    print(f"\nThat was a rehearsal on the STAND-IN channels of {rehearsal.channels}/channels.yaml.")
    print("The environments hold no real software.")
    return 1 if failures else 0


def _is_rehearsal(directory):
    return (directory / "channels/osu").is_dir()


if __name__ == "__main__":
    sys.exit(main())
