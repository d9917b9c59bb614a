"""A workspace with its own channel, index, cache and home, driven through the real command."""

import json
import os
import subprocess
import sys
import textwrap

import yaml

from tests.support import in_process
from tests.support.channel import Channel, Index
from tests.support.server import Server


class Sandbox:
    """The channel `main` is served on loopback, and every bundled channel is pointed there too."""

    def __init__(self, path):
        self.path = path
        self.workspace, self.cache, self.home = path / "site", path / "cache", path / "home"
        for folder in (self.workspace, self.home):
            folder.mkdir(parents=True)
        self.served = path / "served"
        self.channel = Channel(self.served / "main")
        self.index = Index(self.served / "pypi")
        self.server = Server(self.served)
        self.channels_file = path / "channels.yaml"
        self.set_channels()
        self.spawns = False  # Whether every command gets a process of its own.
        kept = ("PATH", "TMPDIR", "LANG", "SSL_CERT_FILE", "SLURM_CONF")
        self.env = {name: os.environ[name] for name in kept if name in os.environ}
        self.env |= {"HOME": str(self.home), "USER": "admin", "ENVBUILD_CACHE_DIR": str(self.cache)}
        self.env["MAMBA_ROOT_PREFIX"] = str(path / "mamba")  # Else it may choose the checkout.

    def set_channels(self, **entries):
        names = ("main", "mit", "defaults", "wmlce", "conda-forge", "nvidia", "pytorch")
        channels = {name: {"url": f"{self.server.url}/{name}"} for name in names}
        channels["osu"] = {"url": self.server.url + "/osu/{release}"}
        channels["mit"]["platforms"] = ["linux-ppc64le"]
        indexes = {
            "pytorch": self.server.url + "/whl/{accelerator}/simple",
            "ibm-power": f"{self.server.url}/ibm/simple",
        }
        document = {
            "channels": channels | entries,
            "pypi": {"index": f"{self.server.url}/pypi/simple", "indexes": indexes},
        }
        self.channels_file.write_text(yaml.safe_dump(document))

    def write(self, name, text):
        file = self.workspace / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text))
        return file

    def recipe(self, name="demo", **keys):
        text = yaml.safe_dump({"channels": ["main"]} | keys, sort_keys=False)
        return self.write(f"recipes/{name}.yaml", text)

    def targets(self, **targets):
        return self.write("targets.yaml", yaml.safe_dump({"targets": targets}))

    def arguments(self, name, *arguments):
        channels = [] if "--channels" in arguments else ["--channels", self.channels_file]
        return [str(word) for word in (name, *channels, *arguments)]

    def command(self, *arguments):
        return [sys.executable, "-m", "envbuild", *self.arguments(*arguments)]

    def run(self, *arguments, code=0, env=None, spawn=False, **options):
        """Run envbuild, and insist on the exit code and on the absence of a traceback.

        It runs in this process, unless the process is the point: `spawn` says so, and so do options
        for `subprocess.run` and whatever `in_process.can_run` refuses.
        """
        where = {"cwd": self.workspace, "env": self.env | (env or {})}
        if spawn or self.spawns or options or not in_process.can_run(arguments, where["env"]):
            command = self.command(*arguments)
            done = subprocess.run(
                command, capture_output=True, text=True, timeout=900, **where, **options
            )
        else:
            done = in_process.run(self.arguments(*arguments), **where)
        assert done.returncode == code, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        assert "a bug in envbuild" not in done.stderr, done.stderr
        assert "\nTraceback" not in f"\n{done.stderr}" or arguments[0] == "run", done.stderr
        return done

    def json(self, name, *arguments, **options):
        return json.loads(self.run(name, "--json", *arguments, **options).stdout)

    def lock_directory(self, name="demo", variant="*"):
        (found,) = (self.workspace / "locks" / name).glob(variant)
        return found

    def locked(self, name="demo", variant="*"):
        """The entries of a conda-lock.yml, by name."""
        text = (self.lock_directory(name, variant) / "conda-lock.yml").read_text()
        return {entry["name"]: entry for entry in yaml.load(text, yaml.CSafeLoader)["package"]}

    def versions(self, name="demo", variant="*"):
        return {key: entry["version"] for key, entry in self.locked(name, variant).items()}

    def current(self, name="demo", variant="*"):
        (found,) = (self.workspace / "envs" / name).glob(f"{variant}/current")
        return found.resolve()
