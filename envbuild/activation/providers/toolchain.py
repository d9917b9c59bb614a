"""conda's compilers, and the target's CPU. Its flag ends up after the hooks', and so wins."""

from envbuild.activation.model import Step
from envbuild.activation.subject import Provider, Subject


def _steps(subject: Subject) -> list[Step]:
    target = subject.stored.stack.target
    machine = "powerpc64le" if target.arch == "ppc64le" else target.arch
    steps = []
    for name, program in (("CC", "gcc"), ("CXX", "g++"), ("FC", "gfortran")):
        compiler = f"bin/{machine}-conda-linux-gnu-{program}"
        steps += subject.if_it_has([compiler], [Step("set", name, subject.inside(compiler))])
    if target.cpu:
        takes_march = target.arch == "x86_64" or target.cpu.startswith("armv")
        flag = f"-march={target.cpu}" if takes_march else f"-mcpu={target.cpu}"
        steps += [Step("flags", name, (flag,)) for name in ("CFLAGS", "CXXFLAGS")]
    return steps


PROVIDER = Provider(50, _steps)
