"""What a row of the benchmark is, and what it can use."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from benchmarks.channel import build_channel
from benchmarks.server import SHARDED, WHOLE, serve
from benchmarks.timing import Command, Timing, compare, removing
from envbuild.util.files import remove, write_file

TOOLS = Path(__file__).resolve().parent.parent / ".tools"
BIN = Path(sys.executable).parent
COLUMNS = ("Work", "envbuild", "Peer", "Its figures", "Ratio", "Target")


class Row(NamedTuple):
    """`measure` returns the cells that follow `work`. Rows with the same columns share a table."""

    name: str
    work: str
    measure: Callable[["Bench"], Sequence[str]]
    columns: tuple[str, ...] = COLUMNS


@dataclass
class Bench:
    """`root` keeps the channel and the tools' caches from one run to the next."""

    root: Path
    rounds: int
    by_cpu: bool

    @cached_property
    def work(self) -> Path:
        """A workspace that starts empty, with the channels SHARDED and WHOLE."""
        # The port comes first, so that a second run fails before it removes the first one's files.
        channels = {name: {"url": f"{self.url}/{name}"} for name in (SHARDED, WHOLE)}
        work = self.root / "work"
        remove(work)
        write_file(work / "channels.yaml", json.dumps({"channels": channels}))
        write_file(work / "empty.json", "{}")
        write_file(work / "home/.condarc", f"channels: [{self.url}/{SHARDED}]\n")
        return work

    @cached_property
    def url(self) -> str:
        """Caches are keyed by URL, so the first run's port is kept."""
        build_channel(self.root / "channel")
        kept = self.root / "port"
        url = serve(self.root / "channel", int(kept.read_text()) if kept.exists() else 0)
        write_file(kept, url.rpartition(":")[2])
        return url

    def env(self, cache: Path | None = None) -> dict[str, str]:
        cache = cache or self.root / "caches"
        return {
            "PATH": os.environ["PATH"],
            "HOME": str(self.work / "home"),
            "LANG": "C.UTF-8",
            "ENVBUILD_CACHE_DIR": str(cache / "envbuild"),
            "PIXI_CACHE_DIR": str(cache / "pixi"),
            "UV_CACHE_DIR": str(cache / "uv"),
            "MAMBA_ROOT_PREFIX": str(cache / "mamba"),
        }

    def stack(self, name: str, specs: Sequence[str], channel: str = SHARDED) -> Path:
        """Write the recipe `name`. Returns a directory with the same stack for the peers."""
        self.recipe(name, specs, channel)
        environment = {
            "channels": [f"{self.url}/{channel}", "nodefaults"],
            "dependencies": list(specs),
            "platforms": ["linux-64"],
        }
        write_file(self.work / name / "environment.yml", json.dumps(environment))
        return self.pixi_project(name, pixi_table("dependencies", specs), channel)

    def recipe(
        self, name: str, specs: Sequence[str], channel: str = SHARDED, **keys: object
    ) -> None:
        recipe = {"channels": channel, "dependencies": list(specs)} | keys
        write_file(self.work / f"recipes/{name}.yaml", json.dumps(recipe))

    def pixi_project(self, name: str, tables: str, channel: str = SHARDED) -> Path:
        url = f"{self.url}/{channel}"
        head = f'[workspace]\nchannels = ["{url}"]\nplatforms = ["linux-64"]\n'
        head += f'conda-pypi-map = {{"{url}" = "{self.work}/empty.json"}}\n'
        write_file(self.work / name / "pixi.toml", head + tables)
        return self.work / name

    def envbuild(self, words: str, *gone: Path, cache: Path | None = None) -> Command:
        """`gone` are removed before each round."""
        argv = [BIN / "envbuild", *words.split(), "--channels", self.work / "channels.yaml"]
        return Command(argv, self.work, self.env(cache), removing(*gone))

    def pixi(self, words: str, project: Path, *gone: Path, cache: Path | None = None) -> Command:
        argv = [TOOLS / "pixi/bin/pixi", *words.split()]
        return Command(argv, project, self.env(cache), removing(*gone))

    def compare(self, first: Command, second: Command) -> tuple[Timing, Timing, float]:
        return compare(first, second, self.rounds, by_cpu=self.by_cpu)

    def contest(self, ours: Command, peer: str, theirs: Command, target: float) -> list[str]:
        """The cells of a row with the usual columns."""
        our_timing, their_timing, ratio = self.compare(ours, theirs)
        return [str(our_timing), peer, str(their_timing), f"{ratio:.2f}", verdict(ratio, target)]


def verdict(ratio: float, target: float) -> str:
    return f"{target}, {'met' if ratio <= target else 'missed'}"


def pixi_table(title: str, specs: Sequence[str]) -> str:
    pairs = (spec.partition(" ") for spec in specs)
    return f"[{title}]\n" + "".join(f'{name} = "{version or "*"}"\n' for name, _, version in pairs)
