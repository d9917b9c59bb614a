import pytest

from tests.verify.planted import Compiler, Environment


@pytest.fixture
def env(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("XDG_CACHE_HOME", "TORCH_EXTENSIONS_DIR", "CUDA_VISIBLE_DEVICES", "CC"):
        monkeypatch.delenv(name, raising=False)
    return Environment(tmp_path / "env")


@pytest.fixture(params=["x86_64", "ppc64le"])
def cc(request, env, tmp_path):
    """A compiler for each architecture in turn, with `env` aimed at the same one."""
    env.aim_at(arch=request.param)
    return Compiler(request.param, tmp_path / "build")
