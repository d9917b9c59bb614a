"""The cluster's CUDA, which packages' hooks look for in CUDA_HOME."""

from envbuild.activation.model import Step, exists
from envbuild.activation.subject import Provider, Subject
from envbuild.model.externals import external_cuda


def _steps(subject: Subject) -> list[Step]:
    cuda = external_cuda(subject.stored.stack.target.externals)
    if cuda is None or cuda.prefix is None or "CUDA_HOME" in dict(cuda.env):
        return []
    return [Step("set", "CUDA_HOME", (cuda.prefix,), (exists((f"{cuda.prefix}/bin/nvcc",)),))]


PROVIDER = Provider(25, _steps)
