"""Runs a short session in a real shell or module system, and notes the environment on the way."""

import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

from envbuild.prefix import Prefix
from envbuild.publish.default_markers import markers
from envbuild.publish.deployment import Deployment, Slot
from envbuild.publish.edits import Placement
from envbuild.util.files import write_symlink
from tests.support.tools import TOOLS, missing, require

SHELLS = ("bash", "dash", "zsh", "tcsh", "fish")
MODULES = ("lmod-bash", "lmod-tcsh", "tcl-bash", "tcl-tcsh")
RENDERINGS = (*SHELLS, "lmod-bash", "tcl-bash")
EVERYWHERE = SHELLS + MODULES
SYSTEM_PATH = "/usr/bin:/bin"
_OPTIONS = {"bash": ["-eu"], "dash": ["-eu"], "zsh": ["-feu"], "tcsh": ["-f"], "fish": ["-N"]}
_SUFFIXES = {"tcsh": "csh", "fish": "fish"}
_MODULE_STATE = (
    "__LMOD",
    "LMOD_",
    "_ModuleTable",
    "__MODULES",
    "_LMFILES_",
    "LOADEDMODULES",
    "MODULES_",
)
SYSTEMS = ("lmod-bash", "tcl-bash")
_LOOK = b"\0-- look --\0"


class Outcome(NamedTuple):
    looks: list[dict[str, str]]
    stdout: str
    stderr: str
    status: int


def visible(environment):
    """Without the state that activation keeps for deactivation."""
    return {k: v for k, v in environment.items() if not k.startswith("_ENVBUILD_")}


def publish(prefix, modulefiles):
    """Link a prefix into a modulefiles tree as `create` does, and return the module's name."""
    stored = Prefix(prefix).stored_lock
    name = f"{stored.stack.name}/{stored.variant}"
    write_symlink(modulefiles / "lmod" / f"{name}.lua", f"{prefix}/.envbuild/module.lua")
    write_symlink(modulefiles / "tcl" / name, f"{prefix}/.envbuild/module.tcl")
    entry = Placement(Deployment(Path(prefix)), Slot.CURRENT, Path(prefix), stored.stack)
    for marker in markers(modulefiles, stored.stack.name) if stored.stack.is_default else ():
        for edit in marker.edits(entry, stored.variant):
            edit.make()
    return name


class Session:
    """`kind` is a shell, or a module system and the shell under it. Methods add script lines."""

    def __init__(self, kind, folder, *, initialised=False):
        """A module system that was `initialised` has exported the path of its program."""
        self.initialised = initialised
        self.system, _, self.shell = kind.rpartition("-")
        self.folder = Path(folder)
        self.modulefiles = self.folder / "modulefiles"
        self.suffix = _SUFFIXES.get(self.shell, "sh")
        self.lines = []

    def do(self, line):
        self.lines.append(line)
        return self

    def module(self, arguments):
        command = f"{self._module_program()} {self.shell} {arguments}"
        if self.shell == "tcsh":
            quote = '"' if self.system == "tcl" else ""  # As in each system's own alias.
            return self.do(f"eval {quote}`{command}`{quote}")
        if self.shell == "fish":
            return self.do(f"{command} | source")
        return self.do(f'eval "$({command})"')

    def activate(self, prefix):
        if self.system:
            return self.module(f"load {publish(prefix, self.modulefiles)}")
        return self.source(prefix, "activate")

    def deactivate(self, prefix):
        if self.system:
            return self.module(f"unload {Prefix(prefix).stored_lock.stack.name}")
        return self.source(prefix, "deactivate")

    def export(self, name, quoted):
        form = {"tcsh": 'setenv {} "{}"', "fish": 'set -gx {} "{}"'}.get(self.shell)
        return self.do((form or 'export {}="{}"').format(name, quoted))

    def look(self):
        return self.do(f"/usr/bin/env -0 >> {self.folder}/looks").do(
            f"/usr/bin/printf '\\0-- look --\\0' >> {self.folder}/looks"
        )

    def run(self, *arguments, bare=False, quiet=True, under=(), **variables):
        script, looks = self.folder / f"session.{self.suffix}", self.folder / "looks"
        script.write_text("\n".join([*self.lines, ""]))
        looks.write_text("")
        usual = {
            "PATH": SYSTEM_PATH,
            "HOME": f"{self.folder}/user",
            "USER": "user",
            "LANG": "C.UTF-8",
        }
        if self.system:
            usual |= {"MODULEPATH": f"{self.modulefiles}/{self.system}", "LMOD_IGNORE_CACHE": "1"}
        if self.initialised:
            name = "LMOD_CMD" if self.system == "lmod" else "MODULES_CMD"
            usual[name] = str(self._module_program())
        done = subprocess.run(
            [*under, require(self.shell), *_OPTIONS[self.shell], script, *arguments],
            env=({} if bare else usual) | {name: str(text) for name, text in variables.items()},
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        if quiet:
            assert (done.returncode, done.stderr) == (0, ""), done.stderr
        seen = [_parse(dump) for dump in looks.read_bytes().split(_LOOK)[:-1]]
        return Outcome(seen, done.stdout, done.stderr, done.returncode)

    def source(self, prefix, verb="activate"):
        script = shlex.quote(f"{prefix}/{verb}.{self.suffix}")
        return self.do(f". {script}" if self.suffix == "sh" else f"source {script}")

    def _module_program(self):
        if self.system == "tcl":
            return require("modulecmd")
        lmod = TOOLS / "lmod/lmod/lmod/libexec/lmod"
        return lmod if lmod.exists() else missing("Lmod")


def _parse(dump):
    pairs = (entry.decode().partition("=") for entry in dump.split(b"\0") if entry)
    return {
        name: value
        for name, _, value in pairs
        if name != "_" and not name.startswith(_MODULE_STATE)
    }
