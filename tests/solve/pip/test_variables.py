"""A variable's value is kept only where it is part of a name or a version."""

import shutil
import subprocess
from dataclasses import replace
from http.server import BaseHTTPRequestHandler

import pytest

from envbuild.lock.stored import StoredLock
from tests.support.channel import Index, source_tree
from tests.support.server import Server
from tests.support.tools import require

SECRET = "s3cr3t-t0ken"


def holders(box):
    """The files that have the secret. The served ones are the test's own."""
    files = (path for root in (box.workspace, box.cache) for path in root.rglob("*"))
    return [file for file in files if file.is_file() and SECRET.encode() in file.read_bytes()]


def add_talkative_sdist(box, fails=False):
    tree = source_tree("alpha")
    tree["backend.py"] += (
        "build = build_wheel\n"
        "def build_wheel(directory, config_settings=None, metadata_directory=None):\n"
        "    print('settings:', config_settings, dict(os.environ))\n"
        f"    open({str(box.path / 'seen')!r}, 'a').write(config_settings['key'] + '\\n')\n"
        f"    assert not {fails}\n"
        "    return build(directory)\n"
    )
    box.index.add_sdist("alpha", tree=tree)


def test_a_build_setting_reaches_the_build_and_no_file(box):
    add_talkative_sdist(box)
    hook = {"etc/conda/activate.d/spy.sh": f"env >> {box.path}/hook"}
    box.channel.add("spy", files=hook)
    box.recipe(dependencies=["spy"], pip=["alpha --config-settings key=${TOKEN}"])
    assert "$TOKEN" in box.run("lock", "demo", code=2).stderr
    box.run("lock", "demo", env={"TOKEN": SECRET})
    box.run("lock", "demo", "--check")
    assert "$TOKEN" in box.run("create", "demo", code=2).stderr
    done = box.run("create", "demo", "-v", env={"TOKEN": SECRET})
    assert "'key': '${TOKEN}'" in done.stderr and SECRET not in done.stderr
    assert "_VALUE_" not in (box.path / "hook").read_text()
    box.run("create", "demo", "--prefix", box.path / "other", env={"TOKEN": 'an "other"'})
    assert (box.path / "seen").read_text().splitlines() == [SECRET, 'an "other"']
    assert holders(box) == []


def test_a_failed_build_does_not_show_it(box):
    add_talkative_sdist(box, fails=True)
    box.recipe(pip=["alpha -C key=${TOKEN}"])
    done = box.run("create", "demo", "--json", env={"TOKEN": SECRET}, code=5)
    assert "settings:" in done.stdout and SECRET not in done.stdout + done.stderr
    assert holders(box) == []


def test_a_build_on_a_node_reads_it_there(box):
    add_talkative_sdist(box)
    box.targets(future={"arch": "x86_64", "glibc": "2.99"})
    box.recipe(pip=["alpha -C key=${TOKEN}"])
    box.run("create", "demo", "--target", "future", "--foreign", env={"TOKEN": SECRET})
    assert holders(box) == []
    (script,) = {path.resolve() for path in box.workspace.glob("envs/**/.envbuild/finish.sh")}
    unset = subprocess.run(["sh", script], env=box.env, capture_output=True, text=True)
    assert unset.returncode and "TOKEN" in unset.stderr
    subprocess.run(["sh", script], env=box.env | {"TOKEN": "on-the-node"}, capture_output=True)
    assert (box.path / "seen").read_text() == "on-the-node\n"


def test_a_lock_that_holds_a_value_is_stale_and_does_not_repeat_it(box):
    box.index.add_sdist("alpha")
    box.recipe(pip=["alpha -C key=${TOKEN}"])
    box.env["TOKEN"] = SECRET
    box.run("lock", "demo")
    lock = StoredLock.read(box.lock_directory()).lock
    stack = replace(lock.stack, pip=(f"alpha -C key={SECRET}",))
    for name, text in StoredLock.of(replace(lock, stack=stack)).files.items():
        (box.lock_directory() / name).write_text(text)
    said = box.run("lock", "demo", "--check", code=1).stderr + box.run("lock", "demo").stdout
    assert SECRET not in said and holders(box) == []


@pytest.mark.parametrize(
    ("lines", "value"),
    [
        (["-f ../../served/${X}/files", "--no-index", "alpha"], SECRET),
        (["--pre -f ${X}", "--no-index", "alpha"], f"{{served}}/{SECRET}/files"),
        (["../../served/${X}/files/alpha-${VERSION}-py3-none-any.whl"], SECRET),
        (["--trusted-host ${X}", "-i {url}/${X}/simple", "alpha==${VERSION}"], SECRET),
        (["-i {url}/${X}/${PART}", "alpha"], SECRET),
        (["-i ${X}", "alpha"], f"{{url}}/{SECRET}/simple"),
        (["--extra-index-url ${X}", "alpha"], f"{{url}}/{SECRET}/simple"),
        (["--extra-index-url {url}/${X}/simple", 'alpha; python_version>"${VERSION}"'], SECRET),
    ],
)
def test_a_place_stays_a_placeholder(box, lines, value):
    def placed(text):
        return text.replace("{url}", box.server.url).replace("{served}", str(box.served))

    Index(box.served / SECRET).add("alpha")
    box.recipe(pip=list(map(placed, lines)))
    box.env |= {"X": placed(value), "VERSION": "1.0", "PART": "simple"}
    said = box.run("lock", "demo", "-v").stderr
    said += box.run("create", "-v", env={"ENVBUILD_CACHE_DIR": str(box.cache / "cold")}).stderr
    assert box.versions()["alpha"] == "1.0"
    assert SECRET not in said and holders(box) == []


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("${X}", f"alpha --config-settings key={SECRET}"),
        ("${X}", f"--trusted-host {SECRET}"),
        ("alpha ${X}", f"@ ./{SECRET}/alpha-1.0.tar.gz"),
        ("alpha==${X}", SECRET),
        ("alpha --hash=${X}", SECRET),
        ("alpha; os_name != '${X}'", SECRET),
        ("--no-binary ${X}", f"alpha --trusted-host {SECRET}"),
    ],
)
def test_a_value_that_is_no_name_or_version_is_refused_unquoted(box, line, value):
    box.recipe(pip=[line])
    assert SECRET not in box.run("lock", "demo", "-v", env={"X": value}, code=2).stderr


def test_an_install_keeps_a_repositorys_password_out_of_gits_arguments(box, monkeypatch):
    def with_challenge(handler):  # git sends a password only when it is asked for one.
        handler.send_header("WWW-Authenticate", 'Basic realm="git"')
        end_headers(handler)

    end_headers = BaseHTTPRequestHandler.end_headers
    monkeypatch.setattr(BaseHTTPRequestHandler, "end_headers", with_challenge)
    git, project = require("git"), box.path / "private/alpha"
    project.mkdir(parents=True)
    for name, text in source_tree("alpha").items():
        (project / name).write_text(text)
    commit = "-c user.name=a -c user.email=a@example.org commit -qm first"
    for words in ("init -q", "add .", commit, "update-server-info"):
        subprocess.run([git, *words.split()], cwd=project, check=True)
    server = Server(project.parent)
    server.credentials, box.env["X"] = f"me:{SECRET}", SECRET
    box.recipe(pip=[f"alpha @ git+{server.url.replace('://', '://me:${X}@')}/alpha/.git"])
    box.run("lock", "demo")
    shutil.rmtree(box.cache)
    spy = box.write("bin/git", f'#!/bin/sh\necho "$@" >>{box.path}/argv\nexec {git} "$@"\n')
    spy.chmod(0o755)
    box.run("create", "demo", env={"PATH": f"{spy.parent}:{box.env['PATH']}"})
    server.stop()
    arguments = (box.path / "argv").read_text()
    assert server.url in arguments and SECRET not in arguments
