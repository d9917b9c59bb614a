"""The software that the cluster supplies."""

from envbuild.activation.model import Step, exists, only_when
from envbuild.activation.subject import Provider, Subject
from envbuild.activation.values import variable_steps
from envbuild.model.externals import External

_LIBRARY_PATHS = ("LIBRARY_PATH", "LD_LIBRARY_PATH")


def _steps(subject: Subject) -> list[Step]:
    externals = subject.stored.stack.target.externals
    steps = [
        Step("module", "optional" if external.prefix else "", (external.module,))
        for external in externals
        if external.module
    ]
    for external in reversed(externals):  # The first that the recipe uses stands first.
        steps += _search_paths(external)
        steps += variable_steps(external.env, subject.home)
    return steps


def _search_paths(external: External) -> list[Step]:
    if not external.lib_dirs:
        return []
    absent = f"the cluster's {external.name} is not at {external.prefix} on this host"
    steps = [Step("say", "", (absent,), (exists((external.prefix or "",)).opposite(),))]
    steps += [Step("prepend", "PATH", (folder,)) for folder in external.bin_dirs]
    steps += [Step("prepend", "CPATH", (folder,)) for folder in external.include_dirs]
    for folder in reversed(external.lib_dirs):
        entries = [Step("prepend", name, (folder,)) for name in _LIBRARY_PATHS]
        steps += only_when(exists((folder,)), entries)
        described = (f"{folder}/pkgconfig",)
        steps.append(Step("prepend", "PKG_CONFIG_PATH", described, (exists(described),)))
    return steps


PROVIDER = Provider(20, _steps)
