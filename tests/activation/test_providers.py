"""What each part of a stack sets, and how packages' own scripts are read."""

import json
import os
import re
import subprocess
import sys

import pytest

from envbuild.activation.scripts import lock_scripts
from envbuild.errors import InstallFailed
from envbuild.knowledge.accelerators import Accelerator
from envbuild.lock.stored import ENGINE_FILES, SCRIPT_FILES
from envbuild.model.target import Target
from envbuild.prefix import Prefix
from tests.activation.prefixes import HOOK, Listener, make_lock, make_prefix, write_files
from tests.activation.shells import Session

PYTHON = "python=3.11.0"


@pytest.fixture
def active(tmp_path):
    def look(files=None, variables=None, **lock):
        prefix = make_prefix(tmp_path / "env", files, **lock)
        return Session("dash", tmp_path).activate(prefix).look().run(**variables or {}).looks[0]

    return look


def test_a_plain_stack_sets_no_flags_and_no_library_path(active):
    assert not {"CFLAGS", "CPATH", "CC", "CUDA_HOME", "LD_LIBRARY_PATH"} & active().keys()


@pytest.mark.parametrize(
    ("arch", "cpu", "flag"),
    [
        ("ppc64le", "power9", "-mcpu=power9"),
        ("x86_64", "haswell", "-march=haswell"),
        ("aarch64", "neoverse-v2", "-mcpu=neoverse-v2"),
        ("aarch64", "armv8.2-a", "-march=armv8.2-a"),
    ],
)
def test_the_cpu_flag_follows_the_packages_and_precedes_the_users(arch, cpu, flag, active):
    hook = {HOOK: 'export CFLAGS="-march=nocona${CFLAGS:+ }${CFLAGS:-}"'}
    during = active(hook, {"CFLAGS": "-O2"}, target=Target(arch=arch, cpu=cpu))
    assert (during["CFLAGS"], during["CXXFLAGS"]) == (f"-march=nocona {flag} -O2", flag)


def test_condas_compilers_are_used_where_installed(active, tmp_path):
    compiler = "bin/powerpc64le-conda-linux-gnu-gcc"
    during = active({compiler: ""}, target=Target(arch="ppc64le"))
    assert (during["CC"], during.get("CXX")) == (f"{tmp_path}/env/{compiler}", None)


def test_cuda_home_yields_to_the_users_unless_the_prefix_has_nvcc(active, tmp_path):
    lock = {"conda": [PYTHON, "cudatoolkit"], "cuda": "11.0"}
    loaded = {"CUDA_HOME": "/cuda"}
    assert active(**lock)["CUDA_HOME"] == f"{tmp_path}/env"
    assert active(None, loaded, **lock)["CUDA_HOME"] == "/cuda"
    assert active({"bin/nvcc": ""}, loaded, **lock)["CUDA_HOME"] == f"{tmp_path}/env"


def test_the_arch_list_comes_from_the_targets_gpus(active):
    target = Target(arch="x86_64", gpus=("6.0", "8.0"))
    assert active(target=target, cuda="11.0")["TORCH_CUDA_ARCH_LIST"] == "6.0;8.0"
    assert "TORCH_CUDA_ARCH_LIST" not in active(target=target)


@pytest.mark.parametrize(
    ("name", "gpus", "variables"),
    [
        ("cuda12.8", ("8.0", "10.0"), {"TORCH_CUDA_ARCH_LIST": "8.0;10.0", "CUDAARCHS": "80;100"}),
        (
            "rocm6.4",
            ("gfx90a", "gfx942"),
            dict.fromkeys(["PYTORCH_ROCM_ARCH", "GPU_ARCHS"], "gfx90a;gfx942")
            | {"HCC_AMDGPU_TARGET": "gfx90a,gfx942"},
        ),
        ("xpu", ("bmg", "pvc"), {"TORCH_XPU_ARCH_LIST": "bmg,pvc"}),
        ("cuda12.8", ("gfx90a",), {}),
    ],
)
def test_each_vendors_tools_get_the_architectures_in_their_own_form(active, name, gpus, variables):
    target = Target(arch="x86_64", gpus=gpus)
    during = active(target=target, wheel_accelerator=Accelerator.parse(name))
    assert {k: v for k, v in during.items() if re.match("[A-Z].*(ARCH|GPU)", k)} == variables


@pytest.mark.parametrize(
    ("wheel", "folder"),
    [("tensorrt-cu12-libs=10.0", "tensorrt_libs"), ("tensorrt=8.5", "tensorrt")],
)
def test_tensorrts_wheels_are_put_on_the_library_path(wheel, folder, active, tmp_path):
    expected = f"{tmp_path}/env/lib/python3.11/site-packages/{folder}"
    assert active(pip=[wheel])["LD_LIBRARY_PATH"] == expected


def test_jit_caches_differ_by_user_architecture_cpu_and_lock(active, tmp_path):
    caches = [
        active(None, variables, **lock)["TORCH_EXTENSIONS_DIR"]
        for variables, lock in [
            ({}, {}),
            ({"USER": "grace"}, {}),
            ({}, {"target": Target(arch="ppc64le")}),
            ({}, {"target": Target(arch="x86_64", cpu="haswell")}),
            ({}, {"conda": [PYTHON, "pytorch=2.0"]}),
            ({}, {"conda": [PYTHON, "pytorch=2.1"]}),
        ]
    ]
    assert len(set(caches)) == len(caches)
    assert all(cache.startswith(f"{tmp_path}/user/.cache/") for cache in caches)


@pytest.mark.parametrize(("env", "shadowed"), [({}, False), ({"PYTHONNOUSERSITE": ""}, True)])
def test_the_user_site_is_hidden_unless_the_recipe_opts_out(env, shadowed, active, tmp_path):
    minor = "{}.{}".format(*sys.version_info)
    write_files(tmp_path, {f"user/.local/lib/python{minor}/site-packages/alpha.py": ""})
    # A virtual environment's interpreter would hide the user site by itself.
    command = [os.path.realpath(sys.executable), "-c", "import alpha"]
    done = subprocess.run(command, env=active(env=env), capture_output=True)
    assert (done.returncode == 0) == shadowed


def test_the_recipe_overrides_hooks_and_providers(active):
    env = {"OMP_NUM_THREADS": "2", "TORCH_EXTENSIONS_DIR": "/jit", "CPATH": "/only"}
    during = active({HOOK: "export OMP_NUM_THREADS=16"}, env=env, conda=[PYTHON, "libaio"])
    assert {name: during[name] for name in env} == env


def test_a_hook_is_read_for_lists_and_defaults_of_its_own(active):
    hook = """
        export FIRST=/a:$FIRST LAST="${LAST:+$LAST:}/z" TIDY="/t${TIDY:+:$TIDY}"
        export LEVEL=${LEVEL:-3} ADDRESS=host:80 SAVED=$LD_LIBRARY_PATH
        export CONDA_BACKUP_MODE=${MODE:-} OLD_MODE=${MODE:-none} MODE=fast
        [ -n "$NEVER" ]
    """
    mine = dict.fromkeys(["FIRST", "LAST", "TIDY", "LEVEL", "ADDRESS", "MODE"], "mine")
    during = active({HOOK: hook}, mine)
    expected = ["/a:mine", "mine:/z", "/t:mine", "mine", "host:80", "fast"]
    assert [during[name] for name in mine] == expected
    assert (during["SAVED"], during["OLD_MODE"]) == ("", "mine")
    assert "CONDA_BACKUP_MODE" not in during


def test_a_hook_that_exposes_libcrypto_earns_a_warning(tmp_path):
    listener = Listener()
    files = {"lib/libcrypto.so.3": "", HOOK: "export A=1"}
    make_prefix(tmp_path / "env", files, reporter=listener, conda=[PYTHON, "libaio"])
    assert not listener.warnings
    files[HOOK] = "export LD_LIBRARY_PATH=$CONDA_PREFIX/lib:$LD_LIBRARY_PATH"
    make_prefix(tmp_path / "env", files, reporter=listener)
    assert "ssh" in listener.warnings[0]


def test_variables_that_packages_declare_as_data(active):
    assert active({"etc/conda/env_vars.d/alpha.json": json.dumps({"A": "$x"})})["A"] == "$x"


def test_nothing_of_the_admin_is_frozen_in(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/the-admin")
    monkeypatch.setenv("SECRET", "the-admin")
    hook = 'export A=~/a B="$SECRET" C=$(id -un) D=$LOGNAME'
    prefix = make_prefix(tmp_path / "env", {HOOK: hook})
    (during,) = Session("bash", tmp_path).activate(prefix).look().run(LOGNAME="user").looks
    assert [during[name] for name in "ABCD"] == [f"{tmp_path}/user/a", "", "user", "user"]


def test_a_hook_that_ends_its_shell_stops_create_and_is_named(tmp_path):
    with pytest.raises(InstallFailed, match=r"(?s)no licence.*alpha\.sh ended the shell"):
        make_prefix(tmp_path / "env", {HOOK: "echo no licence; exit 0"})


def test_the_record_lists_the_paths_that_activation_relies_on(tmp_path):
    (tmp_path / "data").mkdir()
    prefix = make_prefix(tmp_path / "env", env={"DATA": f"{tmp_path}/data", "OUT": "/absent"})
    paths = Prefix(prefix).record.activation_paths
    assert (paths[f"{tmp_path}/data"], paths[f"{prefix}/bin"]) == ("DATA", "PATH")
    assert "/absent" not in paths


def test_scripts_beside_a_lock_owe_nothing_to_the_host(tmp_path, monkeypatch):
    first = lock_scripts(make_lock())
    monkeypatch.setenv("HOME", str(tmp_path))
    assert lock_scripts(make_lock()) == first
    assert set(first) == {*SCRIPT_FILES, *ENGINE_FILES}
