"""The small stack that the shipping tests share."""

from tests.support.channel import PLACEHOLDER, script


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
