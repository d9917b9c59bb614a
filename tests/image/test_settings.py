"""The `image` key of recipes and targets, and what it puts into a container."""

import json

import pytest
import yaml

import envbuild
from tests.image.builders import build, buildah_base, call, described, sif_labels

pytestmark = pytest.mark.thorough

TEXT = """it's "$(id)" `id` ${HOME} \\n # {{ x }} é \\"""
DIGEST = "@sha256:" + "ab" * 32


def lock(sandbox, *options, **keys):
    sandbox.channel.add("alpha")
    sandbox.recipe(dependencies=["alpha"], **keys)
    sandbox.run("lock", "demo", *options)


def context(sandbox, *options, format="containerfile", **more):
    arguments = ["--format", format, "-o", "out", *options]
    return sandbox.run("image", sandbox.lock_directory(), *arguments, **more)


def test_the_recipe_wins_over_the_target_and_the_option_over_both(sandbox):
    for name in ("site.conf", "recipes/own.conf", "motd"):
        sandbox.write(name, name)
    of_target = {
        "base": "site/target:1",
        "files": {"site.conf": "/etc/site.conf", "motd": "/etc/"},
        "run": ["from-target"],
        "labels": {"owner": "site", "cluster": "west"},
    }
    sandbox.targets(nodes={"arch": "x86_64", "image": of_target})
    own = {"base": f"site/own{DIGEST}", "files": {"own.conf": "/etc/site.conf"}}
    lock(sandbox, "--target", "nodes", image=own | {"labels": {"owner": "ml"}})
    assert "no digest" not in context(sandbox).stderr
    out = sandbox.workspace / "out"
    text = (out / "Containerfile").read_text()
    for part in (f" site/own{DIGEST}\n", 'owner="ml"', 'cluster="west"', "from-target"):
        assert part in text
    copies = [json.loads(line[5:]) for line in text.splitlines() if line.startswith("COPY")]
    placed = {place: (out / name).read_text() for name, place in copies}
    assert placed == {"/etc/site.conf": "recipes/own.conf", "/etc/motd": "motd"}
    assert "site/given:2 has no digest" in context(sandbox, "--base", "site/given:2").stderr
    assert " site/given:2\n" in (out / "Containerfile").read_text()
    (sandbox.workspace / "motd").unlink()
    assert "motd, which does not exist" in context(sandbox, code=2).stderr


def test_a_change_makes_the_lock_stale_and_shows_in_diff(sandbox):
    lock(sandbox, image={"base": "site/base:1"})
    before = sandbox.path / "before"
    before.mkdir()
    for file in sandbox.lock_directory().iterdir():
        (before / file.name).write_bytes(file.read_bytes())
    sandbox.recipe(dependencies=["alpha"], image={"base": "site/base:2"})
    sandbox.run("lock", "demo", "--check", code=1)
    sandbox.run("lock", "demo")
    (change,) = sandbox.json("diff", before, sandbox.lock_directory())["changes"]
    assert (change["name"], change["new"]) == ("image.base", '"site/base:2"')


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        ({"base": "a b"}, "neither the name of an image nor a path"),
        ({"base": "docker://me:S3CRET@host/base"}, "neither the name"),
        ({"files": {"a": "etc/a"}}, "cannot be the place"),
        ({"files": {"a": "/etc/../a"}}, "cannot be the place"),
        ({"files": {"a": "/etc/$a"}}, "cannot be the place"),
        ({"files": {"a": "/etc/x", "b/x": "/etc/"}}, "two files"),
        ({"run": [" "]}, "empty"),
        ({"labels": {"a b": "c"}}, "label's name"),
        ({"labels": {"a": "b\nRUN true"}}, "one line"),
        ({"labels": {"org.envbuild.prefix": "/"}}, "envbuild's own"),
        ({"lables": {}}, "unknown key"),
    ],
)
def test_bad_settings_are_refused_at_their_line(sandbox, image, cause):
    sandbox.recipe(image=image)
    workspace = envbuild.Workspace(sandbox.workspace, channels=sandbox.channels_file, offline=True)
    with pytest.raises(envbuild.BadInput, match=cause) as refused:
        workspace.lock("demo")
    assert refused.value.place.line > 2
    assert "S3CRET" not in str(refused.value)


@pytest.mark.parametrize("format", ["apptainer", "containerfile"])
def test_users_text_stays_text(sandbox, apptainer, buildah, base, format):
    sandbox.write("site.conf", "conf").chmod(0o600)
    sandbox.write("more/deep/.hidden", "hidden")
    image = {
        "files": {"../site.conf": "/etc/my site.conf", "../more": "/etc"},
        "run": [
            "test ! -e /opt/envbuild/demo && test -r '/etc/my site.conf'",
            f"cat > /ran <<'END'\n%post\n{TEXT}\nEND",
        ],
        "labels": {"odd": TEXT, "plain": "%files # $x"},
    }
    lock(sandbox, image=image, description=f"%post {TEXT}")
    given = base if format == "apptainer" else buildah_base(sandbox, base)
    built = build(sandbox, "demo", format, "out", "--base", given)["image"]
    if format == "apptainer":
        start, labels = ["apptainer", "exec", built], sif_labels(sandbox, built)
        help = call(sandbox, "apptainer", "run-help", built)
    else:
        container = call(sandbox, "buildah", "from", "--pull-never", built).strip()
        start, labels = ["buildah", "run", container], described(sandbox, built)["config"]["Labels"]
        help = call(sandbox, *start, "cat", "/help.md")
    assert labels.items() >= image["labels"].items()
    assert f"%post {TEXT}" in help
    assert "alpha 1.0" in help
    files = [
        "/ran",
        "/etc/my site.conf",
        "/etc/deep/.hidden",
        "/opt/envbuild/demo/share/alpha/version",
    ]
    assert call(sandbox, *start, "cat", *files) == f"%post\n{TEXT}\nconfhidden1.0"
    assert call(sandbox, *start, "ls", "-l", files[1]).startswith("-rw-r--r--")


def test_commands_for_a_base_of_another_architecture_are_left_to_a_node(
    sandbox, apptainer, power_base
):
    sandbox.channel.add("alpha", subdir="linux-ppc64le")
    lock(sandbox, "--arch", "ppc64le", image={"base": str(power_base), "run": ["dnf install x"]})
    assert "on a node" in context(sandbox, "--build", format="apptainer", code=3).stderr
    context(sandbox, format="apptainer")
    assert "'dnf install x'" in (sandbox.workspace / "out/apptainer.def").read_text()


def test_a_local_base_is_recorded_from_the_workspace(sandbox):
    sandbox.write("recipes/base.sif", "")
    sandbox.write("recipes/common.yaml", yaml.safe_dump({"image": {"base": "base.sif"}}))
    lock(sandbox, extends="common")
    assert '"./recipes/base.sif"' in (sandbox.lock_directory() / "stack.json").read_text()
    assert "only Apptainer reads" in context(sandbox, code=2).stderr
