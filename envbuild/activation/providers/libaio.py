"""libaio. DeepSpeed's check reads the flags, and its JIT build reads only the paths."""

from envbuild.activation.model import Step, value_of
from envbuild.activation.subject import Provider, Subject

_FILES = ("include/libaio.h", "lib/libaio.so", "lib/libaio.so.1")


def _steps(subject: Subject) -> list[Step]:
    libraries = subject.inside("lib")
    steps = [
        Step("flags", "CFLAGS", value_of("-I", *subject.inside("include"))),
        Step("flags", "LDFLAGS", value_of("-L", *libraries, " -Wl,-rpath,", *libraries)),
        *subject.compile_paths(),
    ]
    return steps if "libaio" in subject.stored.lock.conda else subject.if_it_has(_FILES, steps)


PROVIDER = Provider(70, _steps)
