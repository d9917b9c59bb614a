"""A site of small stacks, driven through the Python API, and its users' module commands."""

import json
import os
from pathlib import Path

from envbuild import Reporter, Workspace
from tests.activation.shells import Session

SYSTEMS = ("lmod", "tcl")


class Listener(Reporter):
    def __init__(self):
        self.warnings = []

    def warning(self, text):
        self.warnings.append(text)


class Site:
    def __init__(self, sandbox):
        self.box, self.heard = sandbox, Listener()
        self.root = sandbox.workspace / "envs"
        self.api = Workspace(
            sandbox.workspace,
            channels=sandbox.channels_file,
            root=self.root,
            cache=sandbox.cache,
            reporter=self.heard,
        )

    def recipe(self, name, version="1", **keys):
        self.box.recipe(name, dependencies=[f"{name} {version}"], **keys)

    def stack(self, name, version="1", *, target=None, **keys):
        """Write and lock a recipe that holds one package of the same name."""
        if f"{name}-{version}-0.tar.bz2" not in self.box.channel.records["linux-64"]:
            self.box.channel.add(name, version)
        self.recipe(name, version, **keys)
        self.api.lock(name, target=target)

    def sync(self, **options):
        return {each.recipe: each.action for each in self.api.sync(**options)}

    def version(self, name, link="current"):
        (found,) = self.root.glob(f"{name}/*/{link}/share/{name}/version")
        return found.read_text()

    def session(self, system, tree="modules/linux-64"):
        session = Session(f"{system}-bash", self.box.path)
        session.modulefiles = self.root / tree
        return session

    def load(self, system, name, tree="modules/linux-64"):
        """The generation that `module load` gives, if any, and what it prints."""
        outcome = self.session(system, tree).module(f"load {name}").look().run(quiet=False)
        prefix = outcome.looks[0].get("CONDA_PREFIX") if outcome.looks else None
        return prefix and Path(prefix), outcome.stderr

    def says(self, system, command, tree="modules/linux-64"):
        outcome = self.session(system, tree).module(command).run(quiet=False)
        return " ".join((outcome.stdout + outcome.stderr).split())

    def log(self):
        return [json.loads(line) for line in (self.root / "log.jsonl").read_text().splitlines()]


def snapshot(folder):
    """Every name below `folder`, with each file's bytes and each link's target."""
    return {
        path: os.readlink(path) if path.is_symlink() else path.is_dir() or path.read_bytes()
        for path in folder.rglob("*")
    }
