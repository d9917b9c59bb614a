"""A real two-node Slurm, in a network namespace that has only loopback."""

import os
import shlex
import socket
import subprocess
import tempfile
from pathlib import Path

from envbuild.util.files import remove
from tests.support.tools import missing, require
from tests.support.waiting import eventually

NODES = ("n1", "n2")
_CLIENTS = ("sbatch", "srun", "sinfo", "squeue", "scancel", "scontrol")
_CONFIGURATION = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={path}/munge.socket
StateSaveLocation={path}/state
SlurmdSpoolDir={path}/spool-%n
SlurmctldPidFile={path}/slurmctld.pid
SlurmdPidFile={path}/%n.pid
SlurmctldLogFile={path}/slurmctld.log
SlurmdLogFile={path}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MailProg=/bin/true
GresTypes=gpu
NodeName=DEFAULT CPUs=2 RealMemory=1000 Gres=gpu:2
NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.1 Port=17001
NodeName=n2 NodeHostname={host} NodeAddr=127.0.0.1 Port=17002
PartitionName=main Nodes=n1,n2 Default=YES
"""


class Cluster:
    """With `env`, Slurm's commands reach this cluster from outside the namespace."""

    def __init__(self):
        self._programs = {name: require(name) for name in ("slurmctld", "slurmd", "munged", "ip")}
        self._programs |= {name: require(name) for name in (*_CLIENTS, "nsenter", "unshare")}
        if os.geteuid() or subprocess.run(["unshare", "-n", "true"]).returncode:
            missing("root and network namespaces, to run Slurm's daemons")
        self.path = Path(tempfile.mkdtemp(prefix="slurm-"))  # A socket's path must be short.
        self.env = {
            "SLURM_CONF": str(self.path / "slurm.conf"),
            "PATH": f"{self.path / 'bin'}:{os.environ['PATH']}",
        }
        self._processes = []

    def start(self):
        self._configure()
        ip = self._programs["ip"]
        setup = f"{ip} link set lo up && {ip} address add 127.0.0.2/8 dev lo && echo up && exec cat"
        holder = subprocess.Popen(
            ["unshare", "-n", "sh", "-c", setup], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._processes.append(holder)
        assert holder.stdout.readline() == b"up\n"
        self._inside = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        for name in _CLIENTS:
            wrapper = self.path / "bin" / name
            command = shlex.join([*self._inside, self._programs[name]])
            wrapper.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            wrapper.chmod(0o755)
        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        self._daemon("munged", "-Ff", *(f"--{k}={self.path}/munge.{v}" for k, v in files.items()))
        eventually((self.path / "munge.socket").exists, "munged")
        self._daemon("slurmctld", "-D")
        for node in NODES:
            self._daemon("slurmd", "-D", "-N", node)
        self.wait_until_idle()

    def stop(self):
        try:
            if len(self._processes) > 3:
                self.run("scancel", "--partition=main")
                eventually(lambda: not self.run("squeue", "-h"), "the jobs to end")
        finally:
            for process in reversed(self._processes):
                process.terminate()
                process.communicate()
            remove(self.path)

    def run(self, *command, **options):
        options |= {"env": os.environ | self.env, "capture_output": True, "text": True}
        return subprocess.run(list(map(str, command)), **options).stdout.strip()

    def wait_until_idle(self):
        def is_idle():
            alive = all(process.poll() is None for process in self._processes)
            assert alive, (self.path / "daemons.log").read_text()
            return self.run("sinfo", "-hNo", "%T").split() == ["idle"] * len(NODES)

        eventually(is_idle, "idle nodes")

    def finish(self, job_id):
        """Wait for the job to leave its nodes, and return its state."""
        eventually(lambda: not self.run("squeue", "-h", "-j", job_id), f"job {job_id}")
        return self.run("squeue", "-h", "--states=all", "-j", job_id, "-o", "%T")

    def _configure(self):
        for name in ("bin", "state"):
            (self.path / name).mkdir()
        host = socket.gethostname().partition(".")[0]
        (self.path / "slurm.conf").write_text(_CONFIGURATION.format(host=host, path=self.path))
        for index in range(2):
            os.mknod(self.path / f"gpu{index}", 0o020666, os.makedev(1, 3 + 2 * index))
        (self.path / "gres.conf").write_text(f"Name=gpu File={self.path}/gpu[0-1]\n")
        (self.path / "munge.key").write_bytes(os.urandom(128))
        (self.path / "munge.key").chmod(0o600)

    def _daemon(self, name, *arguments):
        with (self.path / "daemons.log").open("a") as log:
            argv = [*self._inside, self._programs[name], *arguments]
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._processes.append(subprocess.Popen(argv, env=os.environ | self.env, **options))
