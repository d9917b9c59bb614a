"""The small stack that the shipping tests share."""

import subprocess

from tests.support.channel import PLACEHOLDER, script, source_tree
from tests.support.tools import require


def publish_stack(sandbox, **keys):
    """conda's alpha needs beta; pip's trainer needs helper and has an entry point."""
    sandbox.channel.add_python()
    sandbox.channel.add("pip", subdir="noarch", noarch="generic")
    sandbox.channel.add("beta", subdir="noarch", noarch="generic", license="Site licence, v2")
    files = {"bin/alpha": script(f'echo "alpha at {PLACEHOLDER}"')}
    needs = ["beta >=1", "python >=3.8"]
    sandbox.channel.add("alpha", "1.0", needs, files=files, extension=".conda")
    sandbox.index.add("helper", "2.0")
    sandbox.index.add("trainer", "3.0", ["helper>=2"], scripts=["train = trainer:main"])
    sandbox.recipe(**{"python": "3.11", "dependencies": ["alpha"], "pip": ["trainer"]} | keys)


def keep_secret(sandbox):
    """Make the channel ask for a password, which the sandbox holds in a variable."""
    sandbox.server.credentials = "admin:hunter2-secret"
    sandbox.env["TOKEN"] = "hunter2-secret"
    sandbox.set_channels()
    text = sandbox.channels_file.read_text().replace("http://", "http://admin:${TOKEN}@")
    sandbox.channels_file.write_text(text)
    return b"hunter2-secret"


def git_project(sandbox):
    """A repository that builds the distribution fromgit."""
    project = sandbox.path / "project"
    project.mkdir()
    for name, text in source_tree("fromgit", "5.0").items():
        (project / name).write_text(text)
    git = [require("git"), "-C", project, "-c", "user.name=a", "-c", "user.email=a@example.org"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        subprocess.run([*git, *arguments], check=True)
    return project
