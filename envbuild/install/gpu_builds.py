"""What a GPU variant adds to the build of a source, which must not depend on the host's GPUs."""

import json
import os
import re
import shutil
from pathlib import Path

from envbuild.knowledge.gpu_builds import TOOLCHAINS, architecture_variables
from envbuild.model.stack import Stack
from envbuild.util import gpu_code_guard as guard
from envbuild.util.files import walk

GUARD = "gpu_code_guard.py"
# Kernels in these directories are no part of what a project builds.
_NOT_BUILT = re.compile(
    r"(^|/)(tests?|test cases|testing|examples?|samples?|demos?|docs?|benchmarks?)/", re.I
)
_OF_GPU_TOOLS = re.compile(r"nvcc|hipcc|icpx|cuda|rocm|sycl", re.I)


class GpuBuild:
    """The build of one package for a stack's GPUs.

    A layer has no recipe, so there the user's own variable may turn the GPU code off.
    """

    def __init__(self, stack: Stack, package: str, *, in_layer: bool) -> None:
        self._stack, self._package, self._in_layer = stack, package, in_layer
        self._toolchain = TOOLCHAINS[stack.accelerator.vendor]
        self._kernels: list[str] = []

    @property
    def variables(self) -> dict[str, str]:
        """The variables that the build gets, unless the recipe sets them."""
        stack, switch = self._stack, self._toolchain.switch
        wanted = (os.environ.get(switch, "1") or "0") if self._in_layer else "1"
        return {switch: wanted} | architecture_variables(
            stack.accelerator.vendor, stack.target.gpus
        )

    def prepare(self, work: Path, source: Path, *, is_deferred: bool) -> None:
        """Put the guard in the work directory. With no envbuild, it gives the advice itself."""
        paths = (path for path, _ in walk(source) if path.endswith(self._toolchain.sources))
        self._kernels = sorted(path for path in paths if not _NOT_BUILT.search(path))
        task = {
            "package": self._package,
            "accelerator": str(self._stack.accelerator),
            "toolchain": self._toolchain._asdict(),
            "kernels": self._kernels,
            "advice": f"\nhint: {self._advice}" if is_deferred and self._kernels else "",
            "if_harmless": f"if it needs none, {self._turn_off}",
        }
        (work / guard.TASK).write_text(json.dumps(task))
        shutil.copyfile(guard.__file__, work / GUARD)

    def warning(self, output: str) -> str:
        """Return the guard's warning in a build's output, if it gave one."""
        found = re.search(f"^{guard.WARNS}(.* has GPU kernels.*)", output, re.M)
        return found[1] if found else ""

    def hint(self, output: str) -> str:
        """Return how to mend a failed build, if its GPU code may be the cause."""
        said = re.sub(f"{guard.LACKS}.*", "", output)
        if not self._kernels and not _OF_GPU_TOOLS.search(_without_paths(said)):
            return ""
        lacking = f"the build found no {self._toolchain.compiler}; " * (guard.LACKS in output)
        return lacking + self._advice

    @property
    def _advice(self) -> str:
        stack, toolchain = self._stack, self._toolchain
        needs = f"{toolchain.compiler} ({toolchain.how_to_supply})"
        if not stack.target.gpus:
            needs += ", a target that lists its `gpus`"
        return (
            f"code for {stack.accelerator} needs {needs}, and any switch of the package's own; "
            f"to build it for CPUs alone, {self._turn_off}"
        )

    @property
    def _turn_off(self) -> str:
        switch = self._toolchain.switch
        if self._in_layer:
            return f"run `extend` with {switch}=0"
        return f'set `build.{self._package}.env: {{{switch}: "0"}}`'


def _without_paths(output: str) -> str:
    """Leave out the directories of paths, since a prefix's has the name of its accelerator."""
    return re.sub(r"\S*/", "", output)
