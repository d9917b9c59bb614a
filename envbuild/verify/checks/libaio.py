"""The `libaio` check: compile, link and run a program against the environment's own copy."""

import errno
import os
import re
from collections.abc import Iterator

from envbuild.verify.check import Check, Inspection
from envbuild.verify.child import NOTHING_TO_PROBE, PROBES, Runner
from envbuild.verify.results import Result, Status, could_not_run
from envbuild.verify.subject import Subject

# DeepSpeed's own test passes CFLAGS and LDFLAGS, and the build that follows it does not.
_BUILDS = {
    "with CFLAGS and LDFLAGS": '$compiler $CFLAGS "$1" $LDFLAGS -laio -o probe',
    "as a JIT build does": '$compiler "$1" -laio -o probe',
}
_FIND_COMPILER = f"""
echo 'int main(void) {{ return 0; }}' > empty.c
for compiler in "$CC" cc gcc ""; do
    [ -n "$compiler" ] && $compiler empty.c -o empty 2> /dev/null && break
done
[ -n "$compiler" ] || exit {NOTHING_TO_PROBE}
"""
_REMEDY = (
    "make sure that the environment has include/libaio.h and lib/libaio.so, and that nothing "
    "replaces CPATH, LIBRARY_PATH or LD_RUN_PATH, or puts another libaio on LD_LIBRARY_PATH"
)


def check_libaio(inspection: Inspection) -> Iterator[Result]:
    yield _result(inspection.subject, inspection.runner)


def _result(subject: Subject, runner: Runner) -> Result:
    if subject.lock is None:
        return Result(
            "libaio", Status.SKIPPED, "envbuild did not make this environment's activation"
        )
    if not any("libaio.so" in path for path in subject.packages["libaio"].get("files", ())):
        return Result("libaio", Status.SKIPPED, "the libaio package holds no shared library")
    error = 0
    for how, build in _BUILDS.items():
        script = f"{_FIND_COMPILER}{build} && exec ./probe"
        outcome = runner.run(["bash", "-c", script, "bash", str(PROBES / "use_libaio.c")])
        if outcome.status == NOTHING_TO_PROBE:
            remedy = "load a compiler module, or add c-compiler to the recipe"
            return could_not_run("libaio", "there is no working C compiler", remedy)
        report = re.search(r"^io_setup gave (-?\d+) from (.*)$", outcome.output, re.M)
        if outcome.status != 0 or not report:
            return outcome.failure("libaio", f"building and running with -laio, {how},", _REMEDY)
        if not os.path.realpath(report[2]).startswith(f"{os.path.realpath(subject.path)}/"):
            message = f"a program built {how} loads {report[2]}, not the environment's libaio"
            return Result("libaio", Status.FAILED, message, _REMEDY)
        error = abs(int(report[1]))
    if error:
        return Result(
            "libaio",
            Status.WARNING,
            f"libaio links and loads, but this kernel refuses io_setup: {os.strerror(error)}",
            "raise fs.aio-max-nr" if error == errno.EAGAIN else "try again on a compute node",
        )
    return Result(
        "libaio", Status.PASSED, "a program builds and runs with this environment's libaio"
    )


CHECK = Check(check_libaio, lambda subject: "libaio" in subject.packages, is_runtime=True, rank=130)
