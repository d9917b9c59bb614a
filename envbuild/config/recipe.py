"""A recipe: one stack, for any number of architectures, Pythons and CUDA versions."""

from dataclasses import dataclass, field
from typing import NamedTuple

from envbuild.config.requirements import Line
from envbuild.errors import Place
from envbuild.knowledge.gpus import CPU

CHECK_NAMES = (
    "files",
    "machine",
    "libraries",
    "symbols",
    "cuda",
    "paths",
    "imports",
    "commands",
    "libaio",
    "gpus",
    "mpi",
    "jit",
    "tensorrt",
)


class Dependency(NamedTuple):
    spec: str
    place: Place
    when: dict[str, tuple[str, ...]]


class OneApi(NamedTuple):
    components: tuple[str, ...]
    optional: bool = False
    root: str | None = None


class Waiver(NamedTuple):
    check: str
    path: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class ActivationSettings:
    libaio: bool = False
    oneapi: OneApi | None = None
    env: tuple[tuple[str, str], ...] = ()


class Checks(NamedTuple):
    imports: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    waive: tuple[Waiver, ...] = ()
    timeout: int | None = None


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """An empty `arch`, `python` or `cuda` allows any. A framework's version may be ""."""

    name: str
    description: str = ""
    end_of_life: str = ""
    opence: str | None = None
    sources: tuple[str, ...] = ()
    arch: tuple[str, ...] = ()
    python: tuple[str, ...] = ()
    cuda: tuple[str, ...] = (CPU,)
    frameworks: dict[str, str] = field(default_factory=dict)
    channels: tuple[str, ...] = ("conda-forge",)
    exclude_newer: str | None = None
    dependencies: tuple[Dependency, ...] = ()
    pip: tuple[Line, ...] = ()
    activation: ActivationSettings = ActivationSettings()
    checks: Checks = Checks()  # noqa: RUF009
    channel_places: dict[str, Place] = field(default_factory=dict, compare=False)
