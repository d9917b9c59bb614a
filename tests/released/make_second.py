"""Writes the second release's fixtures: `python -m tests.released.make_second PROGRAM`.

PROGRAM is the `envbuild` of a virtual environment that has commit 6058502.
"""

import json
import os
import shutil
import subprocess
import sys

from tests.released.make import PYTHON, released_sandbox, store
from tests.released.restore import HERE, use_site
from tests.support.channel import PLACEHOLDER, Channel, script, site_packages
from tests.support.opence import add_release, build_channels

LAYER = "project/env"


def publish_packages(box):
    build_channels(box.served)
    twin = Channel(box.served / "osu/1.2.2-power8")
    add_release(twin, "1.2.2", "linux-ppc64le", pythons=["3.8"], cudas=["10.2"])
    add = box.channel.add
    noarch = {"subdir": "noarch", "noarch": "generic"}
    add("python", "3.11.0", files=PYTHON)
    add("pip", **noarch)
    add("extra", **noarch)
    add("bundle", extra_depends={"more": ["extra"]}, **noarch)
    metadata = "Metadata-Version: 2.1\nName: shipped\nVersion: 0.5\n"
    shipped = {f"{site_packages()}/shipped-0.5.dist-info/METADATA": metadata}
    add("shipper", depends=["python"], files=shipped)
    add("addon", depends=["core"], files={"bin/addon": script("echo addon")})
    add("scripted", files={"bin/.scripted-post-link.sh": 'echo ran > "$PREFIX/post-link"'})
    box.index.add("trainer", "3.0", scripts=["train = trainer:main"])
    box.index.add("helper", "2.0", scripts=["help-me = helper:main"])
    box.index.add_sdist("built", "4.0")


def release_core(box, version, *recipes):
    """Add a version of core to the channel, and lock the recipes with it."""
    files = {
        "bin/core": script(f'cat "{PLACEHOLDER}/share/core/version"'),
        "share/core/version": f"{version}\n",
    }
    box.channel.add("core", version, files=files)
    for recipe in recipes:
        box.run("lock", recipe, "--update")


def shell(box, command):
    subprocess.run(["bash", "-ec", command], cwd=box.workspace, env=box.env, check=True)


def publish_science(box):
    """Six generations. Of the old ones, each but the last has one reason to be spared."""
    recipe = box.workspace / "recipes/science.yaml"
    words = recipe.read_text()
    recipe.write_text(words.replace("Words that were changed after", "The words of"))
    uses = [
        lambda: shell(box, ". envs/science/*/current/activate.sh"),
        lambda: box.run("job", "science", "-o", "job.sh", "--", "core"),
        lambda: box.run("extend", "science", LAYER, "--conda", "addon"),
        lambda: box.run("hold", "science"),
        lambda: None,
        lambda: box.run("extend", LAYER, "--pip", "helper"),
    ]
    for number, use in enumerate(uses, 1):
        release_core(box, f"{number}.0", "science")
        box.run("create", "science")
        use()
    recipe.write_text(words)
    box.run("create", "science")


def publish_others(box):
    for recipe in ("packed", "closed"):
        box.run("create", recipe, "--target", f"{recipe}-nodes")
    for recipe in ("finished", "unfinished"):
        box.run("create", recipe, "--target", "future-nodes", "--foreign")
    shell(box, "envs/finished/*/current/.envbuild/finish.sh")
    box.run("create", "next", "undone", "retired")
    box.run("retire", "retired")
    for version in ("7.0", "8.0"):
        release_core(box, version, "undone")
        box.run("create", "undone")
    box.run("rollback", "undone")
    box.run("lock", "next", "--update")
    box.run("create", "next", "--no-publish")


def rename_host(site):
    """The load was on another node, and the log names no real host."""
    for record in site.glob("usage/*.load.*"):
        record.rename(record.with_name(f"{record.name.partition('@')[0]}@node01"))
    log = site / "envs/log.jsonl"
    events = [json.loads(line) | {"host": "login01"} for line in log.read_text().splitlines()]
    log.write_text("".join(f"{json.dumps(event)}\n" for event in events))


def main(program):
    os.umask(0o022)
    shutil.rmtree(HERE / "second/locks", ignore_errors=True)
    with released_sandbox(program) as box:
        use_site(box, "second")
        (box.workspace / "usage").mkdir()
        (box.workspace / "usage").chmod(0o1777)
        publish_packages(box)
        publish_science(box)
        publish_others(box)
        box.run("lock", "later-keys", "--target", "power8")
        box.run("image", "science", "--format", "apptainer", "--no-pyc", "-o", "context")
        box.run("mirror", "science", LAYER, "-o", "mirror")
        rename_host(box.workspace)
        members = [".envbuild", "locks", "envs", "usage", "project", "job.sh", "context", "mirror"]
        store(box.workspace, "second", members)


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]))
