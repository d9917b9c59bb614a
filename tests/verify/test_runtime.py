import ast
import subprocess

import pytest

from envbuild.model.checks import Waiver
from envbuild.util import host
from envbuild.verify.runtime import PROBES
from tests.support.channel import script
from tests.support.tools import require
from tests.verify.planted import SITE, Compiler, having, only

pytestmark = pytest.mark.thorough


def add_module(env, package, module, text):
    env.add_python()
    env.add(package, {f"{SITE}/{module}.py": text})


def test_frameworks_are_imported_without_being_listed(env):
    add_module(env, "pytorch", "torch", "raise RuntimeError('the real cause')")
    result = only(env.check(), "imports")
    assert (result.status, result.path, result.owner) == ("failed", "torch", "pytorch")
    assert "the real cause" in result.message


def test_a_numpy_that_is_too_new_is_named_in_the_remedy(env):
    add_module(env, "tensorflow", "tensorflow", "import types; types.ModuleType('numpy').object")
    assert "numpy" in only(env.check(), "imports").remedy


def test_an_illegal_instruction_is_named_as_a_cpu_mismatch(env, tmp_path):
    source = '__attribute__((constructor)) void start(void) { __asm__(".long 0x0b0f"); }'
    library = Compiler(host.arch(), tmp_path / "build").library("fast.so", source=source)
    env.add_python()
    env.add("alpha", {f"{SITE}/fast.so": library})
    env.require(imports=("fast",), commands=("python -c 'import fast' && echo reached",))
    failures = having(env.check(static=False), "failed")
    assert [result.check for result in failures] == ["imports", "commands"]
    assert all("SIGILL" in r.message and "CPU mismatch" in r.message for r in failures)


def test_a_hang_is_ended_with_all_that_it_started(env, tmp_path):
    pid = tmp_path / "pid"
    env.require(commands=(f"trap '' TERM; sleep 600 & echo $! > {pid}; wait",), timeout=3)
    assert "did not finish within 3 s" in only(env.check(), "commands").message
    subprocess.run(
        ["sh", "-c", f"while grep -qs '(sleep) [^Z]' /proc/$(cat {pid})/stat; do sleep 0.1; done"],
        timeout=60,
    )


def test_commands_run_activated_under_bash_and_apart_from_the_caller(env, monkeypatch):
    for name in ("PYTHONPATH", "PYTHONHOME", "SLURM_JOB_ID", "PMI_RANK"):
        monkeypatch.setenv(name, "1")
    add_module(env, "alpha", "alpha", "open('litter', 'w')")
    env.add("tool", {"bin/tool": script("exit 0")})
    unset = "[[ -z $PYTHONPATH$PYTHONHOME$SLURM_JOB_ID$PMI_RANK ]]"
    env.require(imports=("alpha",), commands=("tool", unset, "echo why; exit 3"))
    monkeypatch.chdir(env.path)
    results = env.check(static=False)
    assert [r.status for r in results] == ["passed", "passed", "passed", "failed"]
    assert results[-1].message.endswith("exited with status 3\n  why")
    assert not [*env.path.rglob("litter"), *env.path.rglob("*.pyc")]


def test_a_plain_prefix_runs_with_its_packages_hooks(env):
    env.is_plain = True
    (env.path / "activate.sh").unlink()
    add_module(env, "tensorflow", "tensorflow", "import os; os.environ['HOOKED']")
    assert only(env.check(), "imports").status == "failed"
    env.add("hook", {"etc/conda/activate.d/hook.sh": "export HOOKED=1; set -- stolen"})
    assert only(env.check(), "imports").status == "passed"


def test_a_waiver_matches_a_module_or_a_command(env):
    env.add_python()
    waivers = (Waiver("imports", "no*", "later"), Waiver("commands", "[ a = b ]", "known"))
    env.require(imports=("nosuch",), commands=("[ a = b ]",), waive=waivers)
    found = [(r.status, r.waived) for r in env.check(static=False)]
    assert found == [("warning", "later"), ("warning", "known")]


def test_a_host_that_cannot_run_the_environment_skips_and_runs_nothing(env, tmp_path):
    for name in ("pytorch", "libaio", "openmpi"):
        env.add(name)
    env.require(commands=(f"touch {tmp_path}/ran",))
    results = env.check(static=False, can_run=False)
    assert [r.check for r in results] == ["imports", "commands", "libaio", "mpi", "jit"]
    assert having(results, "skipped") == results
    assert not (tmp_path / "ran").exists()


def test_a_plain_prefix_for_another_machine_is_not_run(env):
    env.is_plain = True
    env.aim_at(arch="aarch64" if host.arch() == "x86_64" else "x86_64")
    add_module(env, "tensorflow", "tensorflow", "")
    assert only(env.check(), "imports").status == "skipped"


def test_with_nothing_to_probe_with_a_check_is_skipped(env):
    for name in ("tensorflow", "libaio", "openmpi"):
        env.add(name, {f"share/{name}": ""})
    found = {r.check: r.status for r in env.check(static=False)}
    assert found == dict.fromkeys(["imports", "libaio", "mpi"], "skipped")


def test_a_listed_import_fails_without_python(env):
    env.require(imports=("alpha",))
    assert only(env.check(), "imports").status == "failed"


def test_the_tensorrt_warning_gets_a_note(env):
    warning = "import sys; print('W TF-TRT Warning: Could not find TensorRT', file=sys.stderr)"
    add_module(env, "tensorflow", "tensorflow", warning)
    result = only(env.check(), "tensorrt")
    assert (result.status, result.message[:5]) == ("passed", "note:")


def test_a_jit_lock_is_stale_unless_a_build_holds_it(env, tmp_path):
    add_module(env, "pytorch", "torch", "")
    env.activate_with(f"export TORCH_EXTENSIONS_DIR={tmp_path}/jit")
    lock = tmp_path / "jit/async_io/lock"
    lock.parent.mkdir(parents=True)
    with lock.open("w"):
        assert only(env.check(), "jit").status == "passed"
    result = only(env.check(), "jit")
    assert result.status == "warning"
    assert f"rm {lock}" in result.remedy


@pytest.mark.parametrize("probe", sorted(PROBES.glob("*.py")), ids=lambda probe: probe.name)
def test_probes_are_python_3_6(probe):
    assert ast.parse(probe.read_text(), feature_version=(3, 6)).body


HEADER = "typedef void *io_context_t; int io_setup(int, io_context_t *);"
PATHS = "export CPATH={0}/include LIBRARY_PATH={0}/lib LD_RUN_PATH={0}/lib\n"


def add_libaio(env, tmp_path, answer=0):
    require("cc")
    source = f"int io_setup(int events, void *context) {{ return {answer}; }}"
    library = Compiler(host.arch(), tmp_path / "build").library("libaio.so", source=source)
    env.add("libaio", {"include/libaio.h": HEADER, "lib/libaio.so": library})
    env.activate_with(PATHS.format(env.path))


@pytest.mark.parametrize(("answer", "status"), [(0, "passed"), (-38, "warning")])
def test_libaio_runs_and_a_kernel_s_refusal_is_a_warning(env, tmp_path, answer, status):
    add_libaio(env, tmp_path, answer)
    assert only(env.check(), "libaio").status == status


@pytest.mark.parametrize(
    ("activation", "said"),
    [
        ("export CFLAGS=-I{0}/include LDFLAGS='-L{0}/lib -Wl,-rpath,{0}/lib'", "JIT build"),
        (PATHS + "export LD_RUN_PATH={1}/build", "not the environment's"),
        (PATHS + "export LDFLAGS=-lnosuch", "nosuch"),
    ],
)
def test_libaio_faults_fail_with_a_remedy(env, tmp_path, activation, said):
    add_libaio(env, tmp_path)
    env.activate_with(activation.format(env.path, tmp_path))
    result = only(env.check(), "libaio")
    assert result.status == "failed"
    assert said in result.message
    assert "CPATH" in result.remedy


def test_libaio_is_skipped_without_a_working_compiler(env, tmp_path):
    add_libaio(env, tmp_path)
    env.add("broken", {"bin/cc": script("exit 1"), "bin/gcc": script("exit 1")})
    env.activate_with(f"export PATH={env.path}/bin:$PATH")
    assert only(env.check(), "libaio").status == "skipped"


@pytest.mark.parametrize(("size", "status"), [(2, "passed"), (1, "failed")])
def test_two_ranks_must_form_one_job(env, size, status):
    world = f"Get_rank = lambda: int(os.environ['RANK']) % {size}\n Get_size = lambda: {size}"
    launch = '[ "$1" = -n ] || exit; shift 2; RANK=0 "$@" && RANK=1 "$@"'
    env.add_python()
    env.add("mpi4py", {f"{SITE}/mpi4py/MPI.py": f"import os\nclass COMM_WORLD:\n {world}"})
    env.add("mpich", {"bin/mpirun": script(launch)})
    result = only(env.check(), "mpi")
    assert result.status == status
    assert ("rank 0 of 1 and rank 0 of 1" in result.message) == (size == 1)


def commands_result(env, command, **checks):
    env.require(commands=(command,), **checks)
    return only(env.check(), "commands")


def test_the_callers_shell_options_and_variables_do_not_meet_the_runners(env, monkeypatch):
    for name, value in {"SHELLOPTS": "errexit", "scratch": "/mine", "output": "kept"}.items():
        monkeypatch.setenv(name, value)
    env.activate_with('export SEEN="$scratch ${prefix-}"')
    assert commands_result(env, 'test "$SEEN$output" = "/mine kept"').status == "passed"


@pytest.mark.parametrize(
    ("command", "pattern", "status"),
    [
        ("false '(1)'", "fal*(1)'", "warning"),
        ("false 'a\\n' b", "false 'a\\n'*", "warning"),
        ("false", "[^b]alse", "failed"),
        ("false", "[!b]alse", "warning"),
    ],
)
def test_a_waivers_pattern_means_what_it_does_for_a_static_check(env, command, pattern, status):
    waive = (Waiver(check="commands", path=pattern, reason="known"),)
    assert commands_result(env, command, waive=waive).status == status


def test_a_windows_line_end_is_one_line_end(env, node):
    said = "libcuda.so.1: cannot open shared object file\\r\\nx\\r\\ny\\r\\n"
    assert commands_result(env, f"printf '{said}'; exit 1").status == "skipped"


def test_an_import_does_not_find_envbuilds_own_probes(env):
    env.add_python()
    env.require(imports=("compute",))
    assert "No module named" in only(env.check(), "imports").message
