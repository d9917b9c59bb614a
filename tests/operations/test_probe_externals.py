import yaml

import envbuild
from envbuild.config.workspace import read_targets
from tests.support.tools import require


def program(path, text):
    path.parent.mkdir(parents=True)
    path.write_text(f"#!/bin/sh\necho '{text}'\n")
    path.chmod(0o755)
    return path.parent


def test_probe_proposes_the_clusters_mpi_and_cuda_and_not_a_conda_environments(
    tmp_path, monkeypatch
):
    require("mpirun.mpich")
    own = program(tmp_path / "env/bin/mpirun", "mpirun (Open MPI) 5.0.3")
    (tmp_path / "env/conda-meta").mkdir()
    cuda = program(
        tmp_path / "cuda, 12/bin/nvcc", "Cuda compilation tools, release 12.2, V12.2.140"
    )
    (tmp_path / "mpich/bin").mkdir(parents=True)
    (tmp_path / "mpich/bin/mpirun").symlink_to(require("mpirun.mpich"))
    monkeypatch.setenv("PATH", f"{own}:{cuda}:{tmp_path}/mpich/bin")
    monkeypatch.setenv("LOADEDMODULES", "gcc/12:CUDA/12.2:mpi/mpich/4")
    probed = envbuild.Workspace(tmp_path).probe(name="node")
    assert yaml.safe_load(probed.yaml)["targets"]["node"] == probed.target
    (tmp_path / "targets.yaml").write_text(probed.yaml)
    found_cuda, mpi = read_targets([tmp_path / "targets.yaml"]).by_name["node"].externals
    assert (mpi.kind, mpi.module, mpi.prefix) == ("mpich", "mpi/mpich/4", f"{tmp_path}/mpich")
    assert mpi.version[0].isdigit()
    assert (found_cuda.version, found_cuda.module) == ("12.2", "CUDA/12.2")
    assert found_cuda.prefix == str(cuda.parent)
