"""`job` and `verify --slurm` on a real Slurm."""

import json
import shlex
import shutil

import pytest

from tests.support.channel import script
from tests.support.cluster import NODES
from tests.support.waiting import eventually

pytestmark = pytest.mark.thorough


@pytest.fixture
def site(sandbox):
    """An environment, data to stage, and scratch space that holds another job's files."""
    sandbox.scratch = sandbox.path / "local $x"
    (sandbox.scratch / "theirs").mkdir(parents=True)
    sandbox.targets(node={"arch": "x86_64", "scratch": f"{sandbox.scratch}/${{SLURM_JOB_ID}}"})
    sandbox.write("my data/sample", "staged\n")
    return sandbox


@pytest.fixture
def created(site):
    site.channel.add("alpha", files={"bin/alpha": script("echo alpha")})
    site.recipe(dependencies=["alpha"], checks={"commands": ["healthy"]})
    site.run("create", "demo", "--target", "node", "--no-verify")
    return site


def submit(site, *command, options=(), **more):
    arguments = ["--nodes", "2", "--stage", "my data", "--submit", *options, "--", *command]
    return site.json("job", site.current(), *arguments, **more)["job_id"]


def output(site, job_id):
    return (site.workspace / f"slurm-{job_id}.out").read_text()


def assert_only_theirs_is_left(site):
    assert list(site.scratch.rglob("*")) == [site.scratch / "theirs"]
    assert (site.workspace / "my data/sample").read_text() == "staged\n"


def put_first_on_path(site, name, text):
    file = site.write(f"bin/{name}", f"#!/bin/sh\n{text}\n")
    file.chmod(0o755)
    site.env["PATH"] = f"{file.parent}:{site.env['PATH']}"


def test_each_node_runs_activated_with_its_gpus_and_the_data(cluster, created):
    line = '$SLURMD_NODENAME $(alpha) $CUDA_VISIBLE_DEVICES $(cat "$ENVBUILD_STAGE/my data/sample")'
    link = f'ln -s "{created.scratch}/theirs" "$ENVBUILD_STAGE/$SLURMD_NODENAME"'
    options = ["--gpus-per-node", "2", "--partition", "main", "--time", "5"]
    job_id = submit(created, "sh", "-c", f"{link}; echo {line}", options=options)
    assert cluster.finish(job_id) == "COMPLETED"
    lines = sorted(output(created, job_id).splitlines())
    assert lines == [f"{node} alpha 0,1 staged" for node in NODES]
    assert_only_theirs_is_left(created)


def test_arguments_reach_the_command_as_typed(cluster, created):
    words = ["a b", "$HOME", "`id`", "it's", ":", "", "x\r\n#SBATCH --nodes=9", "*", "--json", "é"]
    job_id = submit(created, "sh", "-c", 'printf "%s\\0" "$@" >"$SLURMD_NODENAME"', "sh", *words)
    assert cluster.finish(job_id) == "COMPLETED"
    assert (created.workspace / "n2").read_bytes().decode().split("\0") == [*words, ""]


def test_a_failed_command_keeps_its_status_and_is_cleaned_up(cluster, created):
    job_id = submit(created, "sh", "-c", "exit 3", options=["--nodes=1"])
    assert cluster.finish(job_id) == "FAILED"
    assert "ExitCode=3:0" in cluster.run("scontrol", "show", "job", job_id)
    assert_only_theirs_is_left(created)


def test_a_failed_copy_stops_the_job_and_is_cleaned_up(cluster, created):
    (created.workspace / "my data/dangling").symlink_to("nowhere")
    job_id = submit(created, "touch", "ran")
    assert cluster.finish(job_id) == "FAILED"
    assert "could not copy" in output(created, job_id)
    assert not (created.workspace / "ran").exists()
    assert_only_theirs_is_left(created)


@pytest.mark.parametrize("during", ["the command", "the copy"])
def test_scancel_leaves_no_staged_data(cluster, created, during):
    # A slow rm shows that nothing kills the clean-up early.
    put_first_on_path(created, "rm", f'sleep 2; exec {shutil.which("rm")} "$@"')
    hang = "touch started; exec sleep 600"
    if during == "the copy":
        put_first_on_path(created, "cp", f'{shutil.which("cp")} "$@"; {hang}')
    job_id = submit(created, "sh", "-c", hang)
    eventually((created.workspace / "started").exists, "the job to start")
    assert list(created.scratch.glob(f"{job_id}/*/my data/sample"))
    cluster.run("scancel", job_id)
    assert cluster.finish(job_id) == "CANCELLED"
    assert_only_theirs_is_left(created)


def give_each_node_its_disk(created):
    """Each task's bash gets a private mount of its node's disk on the scratch directory."""
    disks = [created.path / "disks" / node for node in NODES]
    for disk in disks:
        disk.mkdir(parents=True)
    mount = f'mount --bind "{disks[0].parent}/$SLURMD_NODENAME" "$0" && exec "$@"'
    enter = ["unshare", "--mount", "sh", "-c", mount, str(created.scratch), shutil.which("bash")]
    put_first_on_path(created, "bash", f'exec {shlex.join(enter)} "$@"')
    return disks


def test_nodes_with_their_own_disks_each_copy_and_clean_up(cluster, created):
    disks = give_each_node_its_disk(created)
    job_id = submit(created, "bash", "-c", 'stat -c %i "$ENVBUILD_STAGE/my data/sample"')
    assert cluster.finish(job_id) == "COMPLETED", output(created, job_id)
    assert len(set(output(created, job_id).split())) == len(NODES)
    assert sorted(disks[0].parent.rglob("*")) == disks


@pytest.mark.slow
def test_a_time_out_leaves_no_staged_data(cluster, created):
    job_id = submit(created, "sleep", "600", options=["--time", "1"])
    assert cluster.finish(job_id) == "TIMEOUT"
    assert_only_theirs_is_left(created)


def test_array_tasks_get_their_own_directories(cluster, created):
    job_id = submit(created, "sh", "-c", 'echo "$ENVBUILD_STAGE"', options=["--array", "0-1"])
    assert cluster.finish(job_id).split() == ["COMPLETED"] * 2
    stages = [set(output(created, f"{job_id}_{task}").splitlines()) for task in (0, 1)]
    assert len(stages[0]) == len(stages[1]) == 1
    assert stages[0] != stages[1]
    assert_only_theirs_is_left(created)


def test_plain_tasks_learn_their_rank_and_two_jobs_get_two_ports(cluster, created):
    line = "echo $RANK $LOCAL_RANK $WORLD_SIZE $MASTER_ADDR $MASTER_PORT $TMPDIR"
    inherited = {"MASTER_ADDR": "old", "MASTER_PORT": "1", "ENVBUILD_RENDEZVOUS": "old:1"}
    ports = set()
    for job_id in [submit(created, "sh", "-c", line, env=inherited) for _ in range(2)]:
        assert cluster.finish(job_id) == "COMPLETED"
        rows = sorted(row.split(" ", 5) for row in output(created, job_id).splitlines())
        assert [row[:4] for row in rows] == [[rank, "0", "2", "127.0.0.1"] for rank in "01"]
        assert rows[0][4] == rows[1][4]
        assert rows[0][5].startswith(f"{created.scratch}/{job_id}/")
        ports.add(rows[0][4])
    assert len(ports) == 2


def test_slurm_gets_the_jobs_options_and_the_targets_defaults(cluster, created):
    scratch = f"{created.scratch}/${{SLURM_JOB_ID}}"
    slurm = {"account": "ml", "cpus_per_gpu": 1, "mem_per_gpu": "50M"}
    created.targets(node={"arch": "x86_64", "scratch": scratch, "slurm": slurm})
    name, comment = 'my "job" #1', "a \\ $b"
    options = ["--gpus-per-node=2", "--name", name, f"--sbatch=--comment={comment}"]
    job_id = submit(created, "true", options=options)
    assert cluster.finish(job_id) == "COMPLETED", output(created, job_id)
    shown = cluster.run("scontrol", "show", "job", job_id)
    for fact in (f"JobName={name}", f"Comment={comment}", "Account=ml", "NumCPUs=4", "gpu:50"):
        assert fact in shown
    options = ["--cpus-per-task=2", "--mem=70M"]
    job_id = submit(created, "sh", "-c", "echo $SLURM_CPUS_PER_TASK", options=options)
    assert cluster.finish(job_id) == "COMPLETED", output(created, job_id)
    assert output(created, job_id).split() == ["2", "2"]


def test_results_come_back_from_each_nodes_disk_after_a_failure(cluster, created):
    disks = give_each_node_its_disk(created)
    created.write("results/log", "earlier\n")
    work = 'cd "$ENVBUILD_STAGE/out"; echo $SLURMD_NODENAME | tee log > $SLURMD_NODENAME'
    both = f'touch "{created.path}/done$RANK"; until [ -e "{created.path}/done$((1 - RANK))" ]'
    command = f"{work}; {both}; do sleep 0.1; done; exit 3"
    job_id = submit(created, "sh", "-c", command, options=["--stage-out", "results"])
    assert cluster.finish(job_id) == "FAILED"
    results = {path.name: path.read_text() for path in (created.workspace / "results").iterdir()}
    assert (results.pop("n1"), results.pop("n2")) == ("n1\n", "n2\n")
    assert sorted(results.values()) == ["earlier\n", "n1\n", "n2\n"]
    assert sorted(disks[0].parent.rglob("*")) == disks


def test_results_that_cannot_be_copied_stay_and_the_job_says_where(cluster, created):
    work = 'echo 42 > "$ENVBUILD_STAGE/out/answer"; touch results'
    arguments = ["--stage-out", "results", "--submit", "--", "sh", "-c", work]
    job_id = created.json("job", created.current(), *arguments)["job_id"]
    assert cluster.finish(job_id) == "FAILED"
    (answer,) = created.scratch.glob("*/*/out/answer")
    assert f"they stay in {answer.parent} on n" in output(created, job_id)


def test_a_job_keeps_a_usage_record_until_it_ends(cluster, site):
    usage = site.path / "usage"
    usage.mkdir()
    site.targets(node={"arch": "x86_64", "install": {"usage": str(usage)}})
    site.channel.add("alpha")
    site.recipe(dependencies=["alpha"])
    site.run("create", "demo", "--target", "node", "--no-verify")
    command = ["sh", "-c", "until [ -e go ]; do sleep 0.1; done; exit 3"]
    job_id = site.json("job", "demo", "--submit", "--", *command)["job_id"]
    assert len(list(usage.glob("*.job.*"))) == 1
    site.write("go", "")
    assert cluster.finish(job_id) == "FAILED"
    assert list(usage.glob("*.job.*")) == []


def test_a_refusal_by_sbatch_is_passed_on(cluster, created):
    arguments = ["job", created.current(), "--partition", "nosuch", "--submit", "--", "true"]
    assert "invalid partition" in created.run(*arguments, code=3).stderr


def rows(site, **options):
    document = site.json("verify", site.current(), "--slurm", "main", **options)
    return {row["node"]: row for row in document["nodes"]}


def test_verify_reports_each_node(cluster, created):
    put_first_on_path(created, "healthy", '[ "$SLURMD_NODENAME" != n2 ]')
    found = rows(created, code=1)
    assert [found[node]["status"] for node in NODES] == ["passed", "failed"]
    assert "healthy" in found["n2"]["message"]
    done = created.run("verify", created.current(), "--slurm", "mian", code=2)
    assert "did you mean 'main'" in done.stderr


def test_verify_skips_nodes_that_are_drained_or_busy(cluster, created):
    put_first_on_path(created, "healthy", "true")
    wrap = ["--parsable", "--exclusive", "--nodelist=n1", "--wrap=sleep 600"]
    busy = cluster.run("sbatch", *wrap, cwd=created.workspace)
    eventually(lambda: cluster.run("squeue", "-hj", busy, "-o", "%T") == "RUNNING", "the job")
    cluster.run("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=test")
    try:
        found = rows(created, code=1, env={"ENVBUILD_SLURM_WAIT": "2"})
    finally:
        cluster.run("scancel", busy)
        cluster.run("scontrol", "update", "NodeName=n2", "State=RESUME")
        cluster.wait_until_idle()
    assert [found[node]["status"] for node in NODES] == ["skipped", "skipped"]
    assert "drained" in found["n2"]["message"]


ALLREDUCE = """
import json, os, torch, horovod.torch as hvd
hvd.init()
total = hvd.allreduce(torch.tensor([hvd.rank() + 1.0]), op=hvd.Sum).item()
data = open(os.environ["ENVBUILD_STAGE"] + "/my data/sample").read()
with open(os.environ["SLURMD_NODENAME"], "w") as file:
    json.dump([hvd.rank(), hvd.size(), total, data], file)
"""


@pytest.mark.slow
def test_horovod_runs_as_one_job_of_two_ranks(cluster, site):
    site.set_channels(**{"conda-forge": {}})
    site.run("create", "quickstart", "--target", "node", "--no-verify", "--no-pyc")
    arguments = ["--nodes", "2", "--stage", "my data", "--submit", "--", "python", "-c", ALLREDUCE]
    job_id = site.json("job", "quickstart", "--target", "node", *arguments)["job_id"]
    assert cluster.finish(job_id) == "COMPLETED", output(site, job_id)
    seen = [json.loads((site.workspace / node).read_text()) for node in NODES]
    assert seen == [[0, 2, 3.0, "staged\n"], [1, 2, 3.0, "staged\n"]]
    assert_only_theirs_is_left(site)
