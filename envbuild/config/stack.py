"""A stack: a recipe resolved for one target, Python and CUDA. It is all that a solve may read."""

from dataclasses import asdict, dataclass, field
from typing import Any

from envbuild.config.fit import caution
from envbuild.config.recipe import ActivationSettings, Checks, OneApi, Recipe, Waiver
from envbuild.config.recipe_keys import is_settable
from envbuild.config.targets import Target
from envbuild.errors import Place
from envbuild.knowledge import opence
from envbuild.knowledge.gpus import CPU
from envbuild.util.files import digest_of


@dataclass(frozen=True, kw_only=True)
class Stack:
    """`python` is None where the solver chooses. `places` and `notices` are not stored."""

    name: str
    target: Target
    python: str | None = None
    cuda: str = CPU
    description: str = ""
    end_of_life: str = ""
    is_default: bool = True
    opence: str | None = None
    sources: tuple[str, ...] = ()
    frameworks: dict[str, str] = field(default_factory=dict)
    channels: tuple[str, ...] = ()
    exclude_newer: str | None = None
    dependencies: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    activation: ActivationSettings = ActivationSettings()  # noqa: RUF009
    checks: Checks = Checks()  # noqa: RUF009
    places: dict[str, Place] = field(default_factory=dict, compare=False)
    notices: tuple[str, ...] = field(default=(), compare=False)

    @property
    def variant(self) -> str:
        return variant_name(self.target, self.python, self.cuda)

    @property
    def cautions(self) -> list[str]:
        retired = (
            self.end_of_life and f"{self.name} has reached its end of life: {self.end_of_life}"
        )
        return [text for text in (retired, caution(self.cuda, self.target)) if text]

    @property
    def fingerprint(self) -> str:
        """Covers all but the words that describe the stack."""
        stored = self.to_json()
        return digest_of(stored | dict.fromkeys(["description", "end_of_life", "is_default"]))

    def to_json(self) -> dict[str, Any]:
        stored = {key: value for key, value in vars(self).items() if key not in _NOT_STORED}
        oneapi = self.activation.oneapi
        return stored | {
            "target": asdict(self.target),
            "activation": vars(self.activation) | {"oneapi": oneapi and oneapi._asdict()},
            "checks": self.checks._asdict() | {"waive": [w._asdict() for w in self.checks.waive]},
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Stack":
        activation, checks = _tupled(stored["activation"]), _tupled(stored["checks"])
        oneapi = activation["oneapi"] and OneApi(**_tupled(activation["oneapi"]))
        variables = tuple((name, str(value)) for name, value in activation["env"])
        if not all(is_settable(name) for name, _ in variables):
            raise ValueError("activation.env has a name that is not a variable's")
        activation |= {"oneapi": oneapi, "env": variables}
        checks["waive"] = tuple(Waiver(**waiver) for waiver in checks["waive"])
        nested: dict[str, Any] = {
            "target": Target.from_json(stored["target"]),
            "activation": ActivationSettings(**activation),
            "checks": Checks(**checks),
        }
        return cls(**_tupled(stored) | nested)


_NOT_STORED = ("places", "notices")


def _tupled(stored: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in stored.items()}


def variant_name(target: Target, python: str | None, cuda: str) -> str:
    parts = [target.label, python and f"py{python}", "cpu" if cuda == CPU else f"cuda{cuda}"]
    return "-".join(part for part in parts if part)


def resolve(recipe: Recipe, target: Target, python: str | None, cuda: str) -> Stack:
    facts = {"arch": target.arch, "python": python, "cuda": cuda}
    dependencies = [
        dependency
        for dependency in recipe.dependencies
        if all(facts[key] in allowed for key, allowed in dependency.when.items())
    ]
    frameworks, notices = _frameworks(recipe, target, cuda)
    activation = recipe.activation
    if activation.oneapi and target.arch != "x86_64":
        notices.append(f"oneAPI is left out: it exists for x86_64 only, not {target.arch}")
        activation = ActivationSettings(libaio=activation.libaio, env=activation.env)
    return Stack(
        name=recipe.name,
        target=target,
        python=python,
        cuda=cuda,
        description=recipe.description,
        end_of_life=recipe.end_of_life,
        is_default=recipe.python[:1] in ((), (python,)) and recipe.cuda[:1] in ((), (cuda,)),
        opence=recipe.opence,
        sources=recipe.sources if recipe.opence else (),
        frameworks=frameworks,
        channels=recipe.channels,
        exclude_newer=recipe.exclude_newer,
        dependencies=tuple(sorted({dependency.spec for dependency in dependencies})),
        pip=tuple(dict.fromkeys(line.text for line in recipe.pip)),
        activation=activation,
        checks=recipe.checks,
        places=recipe.channel_places
        | {dependency.spec: dependency.place for dependency in dependencies}
        | dict(recipe.pip),
        notices=tuple(notices),
    )


def _frameworks(recipe: Recipe, target: Target, cuda: str) -> tuple[dict[str, str], list[str]]:
    build = opence.build_of(recipe.opence, cuda)
    if build is None:
        return dict(sorted(recipe.frameworks.items())), []
    versions, notices = {}, []
    for name, stated in sorted(recipe.frameworks.items()):
        if name not in build.frameworks and not stated:
            kind = "CPU" if cuda == CPU else f"CUDA {cuda}"
            notices.append(f"{name} is left out: Open-CE {recipe.opence} has no {kind} build of it")
        else:
            # The table describes POWER. Elsewhere the release's channel decides.
            versions[name] = stated or (build.frameworks[name] if target.arch == "ppc64le" else "")
    return versions, notices
