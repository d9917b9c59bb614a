import subprocess

import pytest

from tests.support.channel import PLACEHOLDER, script


class Site:
    """The published stack `demo` has conda's core 1.0 and pip's helper 2.0."""

    def __init__(self, sandbox):
        self.sandbox, self.layer = sandbox, sandbox.home / "project" / "env"
        self.usage = sandbox.path / "usage"
        self.usage.mkdir()
        add = sandbox.channel.add
        sandbox.channel.add_python()
        add("core", "1.0", files={"share/core/data": "one\n", "bin/core": script("echo core 1")})
        tool = script(f'cat "{PLACEHOLDER}/share/core/data"')
        add("tool", "1.0", ["core"], files={"bin/tool": tool})
        add("extra", "1.0")
        sandbox.index.add("helper", "2.0", ['bonus; extra == "more"'], extras=["more"])
        sandbox.targets(nodes={"arch": "x86_64", "install": {"usage": str(self.usage)}})
        self.publish()

    def publish(self, core="1.0", **keys):
        settings = {"activation": {"env": {"SITE": "ours"}}, "module": {"name": "science/1"}}
        stack = {"python": "3.11", "dependencies": [f"core={core}"], "pip": ["helper==2.0"]}
        self.sandbox.recipe(**stack | settings | keys)
        self.sandbox.run("lock", "demo", "--target", "nodes")
        self.sandbox.run("create", "demo", "--target", "nodes")
        self.base = self.sandbox.current()

    def publish_next(self):
        files = {"share/core/data": "two\n", "bin/core": script("echo core 2")}
        self.sandbox.channel.add("core", "2.0", files=files)
        self.publish("2.0")

    def extend(self, *arguments, **options):
        return self.sandbox.json("extend", "demo", self.layer, *arguments, **options)

    def shell(self, command, layer=None):
        argv = ["bash", "-c", f'. "$0/activate.sh" && {command}', layer or self.layer]
        return subprocess.run(argv, env=self.sandbox.env, capture_output=True, text=True)

    def state(self):
        return {path: path.lstat().st_mtime_ns for path in (self.layer / "current").rglob("*")} | {
            "current": (self.layer / "current").readlink()
        }


@pytest.fixture
def site(sandbox):
    return Site(sandbox)
