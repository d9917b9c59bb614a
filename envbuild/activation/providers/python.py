"""Keeps other Pythons' packages out."""

from envbuild.activation.model import Step, capture_step, exists, is_empty
from envbuild.activation.render.program import bash_command
from envbuild.activation.subject import Provider, Subject


def _steps(subject: Subject) -> list[Step]:
    steps = [Step("set", "PYTHONNOUSERSITE", ("1",))]
    if "python" in subject.stored.lock.conda:
        check = capture_step(bash_command("check_python_path", subject.home))
        when = (is_empty("PYTHONPATH").opposite(), exists(("/bin/bash",)))
        steps += [Step("unset", "PYTHONHOME"), check._replace(when=when)]
    return steps


PROVIDER = Provider(10, _steps)
