"""stack.json across releases, and other tools' locks that are not whole."""

import json

import pytest
import yaml

import envbuild
from envbuild.cli.main import main
from envbuild.lock.adopted import unmet_by_archives
from envbuild.lock.model import Lock, Package
from envbuild.model.stack import Stack
from envbuild.model.target import Target


@pytest.fixture
def workspace(sandbox, monkeypatch):
    monkeypatch.setenv("ENVBUILD_CACHE_DIR", str(sandbox.cache))
    sandbox.channel.add("base")
    sandbox.channel.add("alpha", depends=["base"])
    sandbox.recipe(dependencies=["alpha"])
    made = envbuild.Workspace(sandbox.workspace, channels=sandbox.channels_file)
    made.lock("demo")
    return made


def edit_stack(sandbox, path, value):
    file = sandbox.lock_directory() / "stack.json"
    holder = document = json.loads(file.read_text())
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    file.write_text(json.dumps(document))
    return file


@pytest.mark.parametrize(
    "path", [["format"], ["later"], ["stack", "later"], ["stack", "target", "install", "later"]]
)
def test_a_newer_releases_lock_asks_for_an_upgrade_and_is_kept(sandbox, workspace, path):
    file = edit_stack(sandbox, path, 2)
    before = file.read_text()
    with pytest.raises(envbuild.BadInput) as failure:
        workspace.lock("demo", update=True)
    assert failure.value.hint == "upgrade envbuild"
    assert "damaged" not in failure.value.message
    assert file.read_text() == before


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["stack", "target", "glibc"], 2.28),
        (["stack", "target", "glibc"], "x"),
        (["stack", "target", "cuda_driver"], "new"),
        (["stack", "target", "gpus"], ["big"]),
        (["stack", "cuda"], "x"),
        (["stack", "python"], ""),
        (["stack", "target", "install", "read_only"], "false"),
        (["stack", "dependencies"], "alpha"),
        (["stack", "checks", "timeout"], True),
        (["portable"], None),
        (["packages", "alpha-1.0-0.tar.bz2", "size"], "12"),
    ],
)
def test_a_value_of_the_wrong_type_is_refused_by_name(sandbox, workspace, path, value):
    edit_stack(sandbox, path, value)
    with pytest.raises(envbuild.BadInput, match=f"damaged.*'{path[-1]}'"):
        workspace.why("demo", "base")


def test_a_later_key_is_stored_only_when_it_is_set(sandbox, workspace):
    def stored_keys():
        return json.loads((sandbox.lock_directory() / "stack.json").read_text())["stack"].keys()

    before = stored_keys()
    sandbox.recipe(dependencies=["alpha"], image={"base": "site/base:1"})
    (locked,) = workspace.lock("demo")
    assert stored_keys() - before == {"image"}
    assert [(change.name, change.kind) for change in locked.changes] == [("image.base", "added")]


def test_another_tools_lock_that_lacks_a_dependency_gets_a_warning(sandbox, workspace, capsys):
    document = yaml.safe_load((sandbox.lock_directory() / "conda-lock.yml").read_text())
    document["package"] = [entry for entry in document["package"] if entry["name"] != "base"]
    file = sandbox.write("theirs-lock.yml", yaml.safe_dump(document))
    assert main(["why", str(file), "alpha"]) == 0
    assert "alpha needs base, which it lacks" in capsys.readouterr().err


def test_an_explicit_file_that_lists_a_package_twice_is_refused(sandbox, workspace):
    urls = (f"{sandbox.server.url}/main/linux-64/base-{v}-0.tar.bz2" for v in ("1.0", "2.0"))
    file = sandbox.write("theirs.txt", "\n".join(["@EXPLICIT", *urls]))
    with pytest.raises(envbuild.BadInput, match=r"theirs\.txt:3: base is listed twice"):
        workspace.create(file)


def test_an_environment_keeps_the_path_that_the_shell_shows(sandbox, workspace, monkeypatch):
    link = sandbox.path / "sw"
    link.symlink_to(sandbox.workspace)
    monkeypatch.chdir(link)
    monkeypatch.setenv("PWD", str(link))
    here = envbuild.Workspace(channels=sandbox.channels_file)
    assert here.create("demo", verify=False).prefix.startswith(f"{link}/envs/")
    monkeypatch.setenv("PWD", str(sandbox.home))
    assert envbuild.Workspace().directory == sandbox.workspace


@pytest.mark.parametrize("password", ["S3CRET#1", "S3CRET/1", "a@S3CRET/x", "a@S3CRET.b/x"])
@pytest.mark.parametrize("command", ["why {} base", "import {}"])
def test_another_tools_lock_leaks_no_password(sandbox, workspace, capsys, password, command):
    broken = sandbox.server.url.replace("://", f"://me:{password}@")
    lock = (sandbox.lock_directory() / "conda-lock.yml").read_text()
    explicit = f"@EXPLICIT\n{broken}/main/linux-64/base-1.0-0.tar.bz2"
    for text in (explicit, lock.replace(sandbox.server.url, broken)):
        file = sandbox.write("theirs.txt", text)
        options = ["--channels", str(sandbox.channels_file)]
        assert main([*command.format(file).split(), *options]) == 2
        assert "S3CRET" not in "".join(capsys.readouterr())


def test_an_explicit_file_that_lacks_a_dependency_gets_a_warning(sandbox, workspace):
    lines = [f"{sandbox.server.url}/main/linux-64/{n}-1.0-0.tar.bz2" for n in ("alpha", "base")]
    for count in (1, 2):
        file = sandbox.write("theirs.txt", "\n".join(["@EXPLICIT", *lines[:count]]))
        assert ("alpha needs base" in sandbox.run("create", file).stderr) == (count == 1)


def test_a_pip_entrys_need_is_missed_only_if_conda_does_not_supply_it():
    needs = dict.fromkeys(["gone", "tables", "opencv-python", "other-name", "wheel"], "")
    pip = [Package("top", "1", "pip", "", needs), Package("wheel", "1", "pip", "", {})]
    conda = [Package(name, "1", "conda", "", {}) for name in ("pytables", "py-opencv", "odd")]
    lock = Lock(stack=Stack(name="a", target=Target(arch="x86_64")), packages=(*pip, *conda))
    paths = ["lib/python3.9/site-packages/Other_Name-1.dist-info/METADATA"]
    assert list(unmet_by_archives(lock, {}, paths)) == ["top needs gone, which it lacks"]
