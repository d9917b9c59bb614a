"""The prefix's programs."""

from envbuild.activation.model import Step
from envbuild.activation.subject import Provider, Subject


def _steps(subject: Subject) -> list[Step]:
    return [Step("prepend", "PATH", subject.inside("bin"))]


PROVIDER = Provider(40, _steps)
