import os

import pytest

from envbuild.verify import runtime
from tests.verify.gpu_imitations import Node
from tests.verify.planted import Compiler, Environment


@pytest.fixture
def env(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("XDG_CACHE_HOME", "TORCH_EXTENSIONS_DIR", "CUDA_VISIBLE_DEVICES", "CC"):
        monkeypatch.delenv(name, raising=False)
    return Environment(tmp_path / "env")


@pytest.fixture
def node(tmp_path, monkeypatch):
    """This host as the runtime checks see it. It has no GPU until a test adds one."""
    made = Node(tmp_path / "node")
    monkeypatch.setattr(runtime, "HOST_ROOT", str(made.root))
    monkeypatch.setenv("PATH", f"{made.root}/bin:{os.environ['PATH']}")
    for name in ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    return made


@pytest.fixture(params=["x86_64", "ppc64le"])
def cc(request, env, tmp_path):
    """A compiler for each architecture in turn, with `env` aimed at the same one."""
    env.aim_at(arch=request.param)
    return Compiler(request.param, tmp_path / "build")
