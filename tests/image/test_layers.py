"""`image --layers`: a small change ships small, and stacks share what they have in common."""

import random
import tarfile

import pytest

from tests.image.builders import build, buildah_base, call, described
from tests.support.channel import PLACEHOLDER, script
from tests.support.stacks import publish_stack

pytestmark = pytest.mark.thorough

LATER = 1_750_000_000_000


def noise(seed, size=1 << 20):
    return random.Random(seed).randbytes(size)


@pytest.fixture
def stacks(sandbox):
    """Two large packages, one of which also has a file that names the prefix."""
    sandbox.channel.add("large", files={"lib/large": noise(1, 3 << 20)}, extension=".conda")
    files = {"lib/mixed": noise(2), "bin/mixed": script(f"echo {PLACEHOLDER}")}
    sandbox.channel.add("mixed", files=files, extension=".conda")
    sandbox.channel.add("recent", timestamp=LATER)
    return sandbox


def layers(sandbox, recipe, output, *options, **more):
    sandbox.run("lock", recipe, "--update")
    arguments = ["--format", "containerfile", "--layers", "-o", output, *options]
    sandbox.run("image", recipe, *arguments, **more)
    return {file.name: file.read_bytes() for file in (sandbox.workspace / output).rglob("*.tar")}


def contents(directory):
    found = {}
    for file in directory.rglob("*.tar"):
        with tarfile.open(file) as tar:
            for member in (member for member in tar if not member.isdir()):
                assert member.name not in found
                found[member.name] = member.linkname or tar.extractfile(member).read()
    return found


def test_a_wheel_update_changes_few_bytes_and_each_layer_is_reproducible(stacks):
    publish_stack(stacks, dependencies=["alpha", "large", "mixed"])
    before = layers(stacks, "demo", "out")
    elsewhere = {"ENVBUILD_CACHE_DIR": str(stacks.path / "other/cache"), "TZ": "Asia/Tokyo"}
    assert layers(stacks, "demo", "again", env=elsewhere, umask=0o077) == before
    stacks.index.add("helper", "2.1", files={"helper.py": "", "helper.dat": noise(3, 43_000)})
    after = layers(stacks, "demo", "out")
    changed = [name for name, data in after.items() if before.get(name) != data]
    assert len(changed) == 2
    assert sum(len(after[name]) for name in changed) < 0.06 * sum(map(len, after.values()))
    assert "RUN" not in (stacks.workspace / "out/Containerfile").read_text()
    assert any("__pycache__/helper." in name for name in contents(stacks.workspace / "out"))


def test_the_layers_hold_what_one_archive_would_and_go_when_it_replaces_them(stacks):
    publish_stack(stacks, dependencies=["alpha", "large", "mixed"])
    options = ["--runtime-prefix", "/sw/demo", "--no-pyc"]
    assert len(layers(stacks, "demo", "out", *options)) > 3
    split = contents(stacks.workspace / "out")
    stacks.run("image", "demo", "--format", "containerfile", "-o", "out", *options)
    assert contents(stacks.workspace / "out") == split
    assert not (stacks.workspace / "out/layers").exists()


def test_two_stacks_share_the_layers_of_their_large_packages(stacks, buildah, base):
    stacks.recipe("one", dependencies=["large", "mixed"])
    stacks.recipe("two", dependencies=["large", "mixed", "recent"], checks={"commands": ["mixed"]})
    stacks.run("lock", "one", "two")
    options = ["--base", buildah_base(stacks, base), "--layers"]
    images = [
        build(stacks, name, "containerfile", name, *options)["image"] for name in ("one", "two")
    ]
    first, second = (set(described(stacks, image)["rootfs"]["diff_ids"]) for image in images)
    assert len(first & second) == 3  # The base, and the two packages.
    container = call(stacks, "buildah", "from", "--pull-never", images[1]).strip()
    assert call(stacks, "buildah", "run", container, "mixed") == "/opt/envbuild/two\n"
