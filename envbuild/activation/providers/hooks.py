"""What packages set, in conda's env_vars.d and activate.d."""

from envbuild.activation.model import Step
from envbuild.activation.subject import Provider, Subject


def _steps(subject: Subject) -> list[Step]:
    return list(subject.hooks)


PROVIDER = Provider(60, _steps)
