"""Intel oneAPI, installed apart or from conda's packages."""

from envbuild.activation.model import Step
from envbuild.activation.subject import Provider, Subject
from envbuild.knowledge.oneapi import ONEAPI_COMPONENTS


def _steps(subject: Subject) -> list[Step]:
    wanted = subject.stored.stack.activation.oneapi
    if wanted is None or wanted.root != "conda":
        return list(subject.oneapi)
    return [
        *(Step("set", ONEAPI_COMPONENTS[n].variable, subject.home) for n in wanted.components),
        *subject.compile_paths(),
        Step("prepend", "PKG_CONFIG_PATH", subject.inside("lib/pkgconfig")),
        Step("prepend", "CMAKE_PREFIX_PATH", subject.home),
    ]


PROVIDER = Provider(30, _steps)
