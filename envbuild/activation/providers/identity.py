"""The variables that say which stack is active."""

from envbuild.activation.model import OUTSIDE_CONDA, Step
from envbuild.activation.subject import Provider, Subject


def _steps(subject: Subject) -> list[Step]:
    # An active conda takes CONDA_PREFIX for its own, and would take the stack off PATH by it.
    steps = [Step("set", "CONDA_PREFIX", subject.home, (OUTSIDE_CONDA,))]
    return [*steps, Step("set", "ENVBUILD_PREFIX", subject.home)] if subject.path else steps


PROVIDER = Provider(0, _steps)
