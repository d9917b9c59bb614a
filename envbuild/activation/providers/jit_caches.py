"""Caches of compiled code, which frameworks key by neither environment nor CPU."""

from envbuild.activation.model import (
    Reference,
    Step,
    Value,
    capture_step,
    is_empty,
    only_when,
    value_of,
)
from envbuild.activation.render.program import bash_command
from envbuild.activation.subject import Provider, Subject

_CACHES = {
    "TORCH_EXTENSIONS_DIR": "torch_extensions",
    "TORCHINDUCTOR_CACHE_DIR": "torchinductor",
    "TRITON_CACHE_DIR": "triton",
    "CUPY_CACHE_DIR": "cupy",
}


def _steps(subject: Subject) -> list[Step]:
    target = subject.stored.stack.target
    machine = "-".join(filter(None, [target.arch, target.cpu]))
    contents: str | Reference = subject.stored.sha256[:16]
    steps = []
    if subject.path is None:  # With the lock's hash in them, these scripts would conflict in git.
        steps.append(capture_step(bash_command("name_contents", subject.home)))
        contents = Reference("_ENVBUILD_CONTENTS")
    own = ("/envbuild-jit/", Reference("USER"), f"/{machine}-", contents)
    no_choice = is_empty("XDG_CACHE_HOME")
    return [
        *steps,
        *only_when(no_choice, _defaults((Reference("HOME"), "/.cache", *own))),
        *only_when(no_choice.opposite(), _defaults((Reference("XDG_CACHE_HOME"), *own))),
    ]


def _defaults(parent: Value) -> list[Step]:
    return [Step("default", name, value_of(*parent, f"/{own}")) for name, own in _CACHES.items()]


PROVIDER = Provider(100, _steps)
