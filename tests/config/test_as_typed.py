"""What people type means what they meant, or is refused with the form to use."""

import json
import os

import pytest

from envbuild.config.workspace import WorkspaceFiles
from envbuild.errors import BadInput
from envbuild.knowledge.accelerators import CPU_ONLY
from envbuild.lock.model import Lock
from envbuild.lock.stored import StoredLock
from envbuild.model.stack import Stack, resolve
from envbuild.model.target import Target
from tests.config.test_recipes import load


def target(folder, text, arch="x86_64"):
    (folder / "targets.yaml").write_text(f"targets:\n  t:\n    arch: {arch}\n    {text}\n")
    return WorkspaceFiles(directory=folder).target("t")


def refusal(read, *arguments):
    with pytest.raises(BadInput) as caught:
        read(*arguments)
    assert caught.value.place.line
    return f"{caught.value.message} {caught.value.hint}"


@pytest.mark.parametrize(
    ("value", "advice"),
    [
        ("/site/bin:$PATH", '"/site/bin:${PATH}"'),
        ("~/data", '"${HOME}/data"'),
        ("~", '"${HOME}"'),
        ("/a:~/b:$scratch/c", '"/a:${HOME}/b:${scratch}/c"'),
        ("${OUT:-~/out}", '"${OUT:-${HOME}/out}"'),
        ("${OUT:-$TMPDIR}", '"${OUT:-${TMPDIR}}"'),
        ("/x${PATH:+:${PATH}}", "/dir:${PATH}"),
        ("${OUT-/tmp}", "${NAME:-value}"),
        ("~ann/data", "'~ann/' is not expanded"),
    ],
)
@pytest.mark.parametrize("form", ["activation:\n env:", "build:\n alpha:\n  env:"])
def test_what_only_a_shell_expands_is_refused(tmp_path, form, value, advice):
    assert advice in refusal(load, tmp_path, f"{form}\n   V: {value}")


@pytest.mark.parametrize(
    "value",
    ["-Wl,-rpath,$ORIGIN/../lib", "/$LIB/x.so", r"\$A $$B", "$5 a~b ~=1.0", "${A:?set $A or ~/a}"],
)
def test_text_for_another_program_stays(tmp_path, value):
    recipe = load(tmp_path, json.dumps({"activation": {"env": {"LD_X": value}}}))
    assert recipe.activation.env == (("LD_X", value),)


def test_a_lock_with_such_text_opens_and_stays_fresh_once_it_is_marked_as_text(sandbox):
    sandbox.channel.add("alpha")
    sandbox.recipe(dependencies=["alpha"], activation={"env": {"V": {"text": "~/a:$HOME"}}})
    sandbox.run("lock", "demo")
    stored = json.loads((sandbox.lock_directory() / "stack.json").read_text())
    assert stored["stack"]["activation"]["env"] == [["V", "~/a:$HOME"]]
    sandbox.run("create", "demo")
    sandbox.recipe(dependencies=["alpha"], activation={"env": {"V": "~/a:$HOME"}})
    assert "${HOME}/a:${HOME}" in sandbox.run("lock", "demo", code=2).stderr
    assert sandbox.run("run", "demo", "--", "printenv", "V").stdout == "~/a:$HOME\n"


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("activation: {env: {HCA: ib0,ib1}}", 'HCA: "ib0,ib1"'),
        ("activation: {env: {HCA: mlx5_0:1,mlx5_1:1, B: c}}", 'HCA: "mlx5_0:1,mlx5_1:1"'),
        ("# é\nactivation: {env: {A: é, B: é, y}}", 'B: "é,y"'),
        ("image: {labels: {owners: ann, bob}}", 'owners: "ann,bob"'),
        ("build: {a: {config_settings: {k: x,y}}}", 'k: "x,y"'),
        ("audit: {waive: [{id: X, reason: unused, we think}]}", 'reason: "unused,we think"'),
        ("cuda: 118", "did you mean 11.8?"),
        ("cuda: [12.6, 92]", "did you mean 9.2?"),
        ("cuda: 535.104", "nvidia-smi"),
        ("python: 311", "did you mean 3.11?"),
        ("dependencies: [{spec: a, when: {python: 39}}]", "did you mean 3.9?"),
        ("activation: {oneapi: {root: /home/$USER/intel}}", "/home/${USER}/intel"),
    ],
)
def test_a_slip_in_a_recipe_is_refused_with_what_was_meant(tmp_path, text, advice):
    assert advice in refusal(load, tmp_path, text)


def test_lists_of_words_need_no_brackets(tmp_path):
    text = "arch: x86_64, ppc64le\npython: 3.10,3.9\ncuda: 12, none\nframeworks: pytorch, horovod"
    recipe = load(tmp_path, text)
    assert (recipe.arch, recipe.python) == (("x86_64", "ppc64le"), ("3.10", "3.9"))
    assert (recipe.cuda, [*recipe.frameworks]) == (("12", "none"), ["pytorch", "horovod"])
    recipe = load(tmp_path, "frameworks: {pytorch: 2.1, horovod}")
    assert recipe.frameworks == {"pytorch": "2.1", "horovod": ""}


@pytest.mark.parametrize(
    "gpus",
    [
        "v100, a100",
        "V100 A100",
        "v100/a100",
        "7.0;8.0",
        "[sm_70 and a100]",
        "70,80",
        "[Tesla V100-PCIE-32GB, NVIDIA A100-PG509-200, A100 80GB PCIe, a100_1g.5gb]",
    ],
)
def test_every_gpu_that_is_named_counts(tmp_path, gpus):
    assert target(tmp_path, f"gpus: {gpus}").gpus == ("7.0", "8.0")


@pytest.mark.parametrize(
    ("text", "arch", "advice"),
    [
        ("gpus: v100 a1000", "x86_64", "unknown GPU 'a1000'"),
        ("cpu: power9", "x86_64", "arch: ppc64le"),
        ("cpu: neoverse-v2", "x86_64", "arch: aarch64"),
        ("cpu: znver3", "ppc64le", "arch: x86_64"),
        ("cpu: icelake-server", "aarch64", "arch: x86_64"),
        ("glibc: 8.6", "x86_64", "RHEL 8.6 has glibc 2.28"),
        ("glibc: 22.04", "x86_64", "glibc 2.35"),
        ("glibc: 228", "x86_64", '"2.28"'),
        ("glibc: 2.3", "x86_64", '"2.30"'),
        ("glibc: 4.18.0", "x86_64", "ldd --version"),
        ("cuda_driver: 122", "x86_64", "did you mean 12.2?"),
        ("scratch: /local/$SLURM_JOB_ID", "x86_64", "/local/${SLURM_JOB_ID}"),
        ("scratch: ${TMPDIR:-/tmp}", "x86_64", "only ${NAME}"),
        ("externals: {mpi: {prefix: /m, env: {HCA: a,b}}}", "x86_64", 'HCA: "a,b"'),
        ("externals: {mpi: {prefix: /m, env: {P: /m:$P}}}", "x86_64", "/m:${P}"),
    ],
)
def test_a_slip_in_a_target_is_refused_with_what_was_meant(tmp_path, text, arch, advice):
    assert advice in refusal(target, tmp_path, text, arch)


@pytest.mark.parametrize(
    ("arch", "cpu"),
    [("ppc64le", "power10"), ("aarch64", "grace"), ("x86_64", "native"), ("aarch64", "future-1")],
)
def test_a_cpu_of_the_arch_or_an_unknown_one_is_taken(tmp_path, arch, cpu):
    assert target(tmp_path, f"cpu: {cpu}", arch).cpu == cpu


def test_a_lock_that_was_made_with_such_slips_still_opens(tmp_path):
    slipped = Target(arch="x86_64", cpu="power9", glibc="8.6", scratch="/local/$USER")
    stack = Stack(name="old", target=slipped, python="311", cuda="118")
    files = StoredLock.of(Lock(stack=stack, packages=())).files
    assert StoredLock.parse(files["conda-lock.yml"], files["stack.json"], tmp_path).stack == stack


def test_a_dependencys_selector_is_obeyed(tmp_path):
    base = """
dependencies:
  - mkl  # [x86_64]
  - essl #[linux and not x86_64] only there
  - {spec: both, when: {arch: [ppc64le, aarch64]}}  # [not aarch64]
  - windows  # [win]
  - plain  # as the [python] docs say
  - cited  # see [1]
#  - gone  # [py<39]
pip:
  - gamma  # for GPUs, use gamma[cuda12]
  - beta  # [not win]
checks:
  commands:
    - |
      true  # [ppc64le]
"""
    recipe = load(tmp_path, "extends: base", base=base)
    on = {a: resolve(recipe, Target(arch=a), None, CPU_ONLY) for a in ("x86_64", "ppc64le")}
    assert [spec.text for spec in on["x86_64"].dependencies] == ["cited", "mkl", "plain"]
    assert [spec.text for spec in on["ppc64le"].dependencies] == ["both", "cited", "essl", "plain"]


@pytest.mark.parametrize(
    "text",
    [
        "dependencies:\n  - gamma  # [linux and py<39]",
        "dependencies:  # [x86_64]\n  - gamma",
        "pip:\n  - gamma  # [ppc64le]",
        "pip: [-r more.txt]",
        "channels:\n  - intel  # [x86_64]",
        "activation:\n  libaio: true  # [ppc64le]",
    ],
)
def test_a_selector_that_cannot_be_obeyed_is_refused(tmp_path, text):
    (tmp_path / "recipes").mkdir()
    (tmp_path / "recipes/more.txt").write_text("gamma  # [ppc64le]\n")
    assert "cannot be obeyed" in refusal(load, tmp_path, text)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("recipes/pipe.yaml", ["lock", "pipe"]),
        ("targets.yaml", ["lock", "demo"]),
        ("channels.yaml", ["lock", "demo", "--update"]),
        ("locks/demo/linux-64-cpu/stack.json", ["create", "demo"]),
        ("locks/demo/linux-64-cpu/conda-lock.yml", ["lock", "demo", "--check"]),
        ("locks/demo/linux-64-cpu/stack.json", ["lock", "demo"]),
        ("explicit.txt", ["create", "./explicit.txt"]),
        ("environment.yml", ["import", "environment.yml"]),
    ],
)
def test_a_named_pipe_in_place_of_a_file_is_named(sandbox, name, arguments):
    sandbox.channel.add("alpha")
    sandbox.recipe(dependencies=["alpha"])
    sandbox.run("lock", "demo")
    (sandbox.workspace / name).unlink(missing_ok=True)
    os.mkfifo(sandbox.workspace / name)
    done = sandbox.run(*arguments, code=2)
    assert f"{name}: cannot read it: it is a named pipe" in done.stdout + done.stderr


def test_a_named_pipe_in_place_of_a_wheel_is_named(tmp_path):
    os.mkfifo(wheel := tmp_path / "alpha-1.0-py3-none-any.whl")
    assert "not a regular file" in refusal(load, tmp_path, f"pip: [{wheel}]")


def test_a_named_pipe_in_place_of_a_local_channels_index_is_named(sandbox):
    index = sandbox.channel.path / "linux-64/repodata.json"
    index.unlink()
    os.mkfifo(index)
    sandbox.recipe(channels=[str(sandbox.channel.path)], dependencies=["alpha"])
    assert "repodata.json is not a regular file" in sandbox.run("lock", "demo", code=4).stderr


def test_list_goes_on_past_a_named_pipe(sandbox):
    sandbox.recipe(description="still here")
    os.mkfifo(sandbox.workspace / "recipes/pipe.yaml")
    done = sandbox.run("list")
    assert "still here" in done.stdout and "named pipe" in done.stdout + done.stderr


def test_a_shells_pipe_is_imported(sandbox):
    sandbox.run("import", "/dev/stdin", "--name", "piped", input="dependencies: [alpha]\n")
    assert "- alpha" in (sandbox.workspace / "recipes/piped.yaml").read_text()


@pytest.mark.parametrize(
    "text", ["pypi: {index: }", "pypi:\n  index:", "channels: {site: {url: }}"]
)
def test_a_blank_address_does_not_stand_for_a_public_one(tmp_path, text):
    (tmp_path / "channels.yaml").write_text(text)
    assert "is blank" in refusal(lambda: WorkspaceFiles(directory=tmp_path).channels)


def test_the_quoting_that_is_shown_holds_the_whole_value(tmp_path):
    text = "activation: {env: {HCA: ib0,ib1,ib2, MODE: fast}}"
    assert 'HCA: "ib0,ib1,ib2"' in refusal(load, tmp_path, text)
