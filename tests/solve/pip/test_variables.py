"""A variable's value is kept only where it is part of a name or a version."""

import shutil
import subprocess
from copy import copy
from dataclasses import replace
from http.server import BaseHTTPRequestHandler

import pytest

from envbuild.lock.stored import StoredLock
from tests.support.channel import Index, source_tree
from tests.support.server import Server
from tests.support.tools import require

pytestmark = pytest.mark.thorough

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


@pytest.fixture
def git_host(box, monkeypatch):
    """A server of private repositories, for the login `me:${X}`."""

    def with_challenge(handler):  # git sends a password only when it is asked for one.
        handler.send_header("WWW-Authenticate", 'Basic realm="git"')
        end_headers(handler)

    end_headers = BaseHTTPRequestHandler.end_headers
    monkeypatch.setattr(BaseHTTPRequestHandler, "end_headers", with_challenge)
    server = Server(box.path / "private")
    server.credentials, box.env["X"] = f"me:{SECRET}", SECRET
    yield server
    server.stop()


def commit_project(host, name, login="me:${X}", backend=""):
    """Add a commit to the repository `name`, and return its requirement."""
    (project := host.root / name).mkdir(parents=True, exist_ok=True)
    tree = source_tree(name)
    tree["backend.py"] += backend
    for file, text in tree.items():
        (project / file).write_text(text)
    commit = "-c user.name=a -c user.email=a@example.org commit --allow-empty -qm next"
    for words in ("init -q", "checkout -qB fix/speed", "add .", commit, "update-server-info"):
        subprocess.run([require("git"), *words.split()], cwd=project, check=True)
    url = host.url.replace("://", f"://{login}@") if login else host.url
    return f"{name} @ git+{url}/{name}/.git"


@pytest.mark.parametrize(("login", "sent"), [("me:${X}", f"me:{SECRET}"), ("${X}", f"{SECRET}:")])
def test_a_repositorys_password_reaches_git_alone(box, git_host, login, sent):
    git_host.credentials = sent
    spy = f'#!/bin/sh\necho "$@" >>{box.path}/argv\nexec {require("git")} "$@"\n'
    box.write("bin/git", spy).chmod(0o755)
    box.env["PATH"] = f"{box.workspace / 'bin'}:{box.env['PATH']}"
    (box.home / ".gitconfig").write_text("[credential]\nhelper = store\n")
    telling = f"print(dict(os.environ), file=open({str(box.path / 'seen')!r}, 'a'))\n"
    box.recipe(pip=[commit_project(git_host, "alpha", login, telling)])
    for command in ("lock", "create"):
        box.run(command, "demo")
        arguments = (box.path / "argv").read_text()
        assert "127.0.0.1" in arguments and SECRET not in arguments, command
        assert SECRET not in (box.path / "seen").read_text(), command
        assert not holders(box) and not (box.home / ".git-credentials").exists(), command
        (box.path / "argv").unlink()
        shutil.rmtree(box.cache)


def test_repositories_on_one_host_get_their_own_passwords(box, git_host, monkeypatch):
    def own_password(handler):
        server = copy(handler.server.owner)
        if handler.path.startswith("/beta/"):
            server.credentials = "you:another"
        handler._serve(server)

    monkeypatch.setattr(git_host._http.RequestHandlerClass, "do_GET", own_password)
    box.env["Y"] = "another"
    lines = [commit_project(git_host, "alpha"), commit_project(git_host, "beta", "you:${Y}")]
    box.recipe(pip=lines)
    box.run("create", "demo")
    assert {"alpha", "beta"} <= box.versions().keys()


@pytest.mark.parametrize(
    ("login", "form"),
    [("me:${X}", "{}"), ("", "{}@fix/speed"), ("", "git+http://${{GIT_SERVER}}/alpha/.git")],
)
def test_a_branch_stays_at_its_locked_commit(box, git_host, login, form):
    def locked():
        return StoredLock.read(box.lock_directory()).lock.pip["alpha"].commit

    git_host.credentials = login and git_host.credentials
    line = form.format(commit_project(git_host, "alpha", login))
    box.env["GIT_SERVER"] = git_host.url.removeprefix("http://")
    box.recipe(pip=[line])
    box.run("lock", "demo")
    first = locked()
    commit_project(git_host, "alpha")
    box.index.add("beta")
    box.recipe(pip=[line, "beta"])
    box.run("lock", "demo")
    assert locked() == first
    box.run("lock", "demo", "--update", "alpha")
    assert locked() != first
