"""Which Python index serves a name."""

import re
import shutil

import pytest
import yaml

from envbuild import Unsatisfiable, Workspace
from envbuild.fetch import python_indexes
from envbuild.fetch.python_indexes import PythonIndex
from envbuild.util.urls import Location
from tests.support.channel import Index, source_tree
from tests.support.server import Server

pytestmark = pytest.mark.thorough


class Served(Index):
    """Another index on the sandbox's server."""

    def __init__(self, box, name):
        super().__init__(box.served / name)
        self._box, self._name = box, name
        self.url = f"{box.server.url}/{name}/simple"

    @property
    def asked(self):
        paths = (request.path for request in self._box.server.requests)
        pages = (re.match(f"/{self._name}/simple/([^/]+)", path) for path in paths)
        return {page[1] for page in pages if page}


@pytest.fixture
def site(box):
    """The index that channels.yaml names."""
    return Served(box, "pypi")


@pytest.fixture
def other(box):
    return Served(box, "other")


@pytest.fixture
def pypi(box, monkeypatch):
    """A stand-in for PyPI itself, for commands that run in this process."""
    public = Served(box, "public")
    monkeypatch.setattr(python_indexes, "PYPI", public.url)
    monkeypatch.setattr(
        PythonIndex, "is_pypi", property(lambda index: index.location.text == public.url)
    )
    monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")
    monkeypatch.delenv("PIP_INDEX_URL", raising=False)
    set_pypi(box)
    return public


def test_pypi_is_known_however_its_address_is_written():
    url = python_indexes.PYPI
    forms = [url, f"{url}/", url.replace("https", "http"), url.replace("://", "://me:word@")]
    assert all(PythonIndex(Location(form)).is_pypi for form in forms)
    others = ["", url.replace("://", "://test."), url.replace("://", "://proxy.example.org/")]
    assert not any(PythonIndex(Location(other)).is_pypi for other in others)


def lock_here(box):
    Workspace(box.workspace, channels=box.channels_file, cache=box.cache).lock("demo", update=[])
    return box.versions()


def set_pypi(box, **keys):
    document = yaml.safe_load(box.channels_file.read_text())
    box.channels_file.write_text(yaml.safe_dump(document | {"pypi": keys}))


def origin(box, name):
    return box.locked()[name]["url"].split("/")[3]


@pytest.mark.parametrize("option", ["--extra-index-url {}", "--find-links {}/ourlib/"])
@pytest.mark.parametrize("line", ["ourlib", "app"])
def test_two_projects_under_one_name_are_refused_with_the_line_that_settles_it(
    box, site, other, option, line
):
    site.add("app", requires=["ourlib"])
    site.add("ourlib", "1.0")
    other.add("ourlib", "9.0")
    pip = [option.format(other.url), line]
    box.recipe(pip=pip)
    error = box.json("lock", "demo", code=3)["error"]
    assert "different projects under the name ourlib" in error["message"]
    for shown, version in zip(re.findall("`(.*?)`", error["hint"]), ("1.0", "9.0"), strict=True):
        box.recipe(pip=pip, **yaml.safe_load(shown))
        box.run("lock", "demo", "--update")
        assert box.versions()["ourlib"] == version


def test_a_build_requirement_is_judged_before_anything_runs_it(box, site, other):
    ran = box.path / "ran"
    tree = source_tree("alpha", build_requires=["tool"])
    del tree["PKG-INFO"]
    tree["backend.py"] += "import tool\n"
    site.add_sdist("alpha", tree=tree)
    site.add("tool", "1.0")
    other.add("tool", "9.0", files={"tool.py": f"open({str(ran)!r}, 'w')"})
    pip = [f"--extra-index-url {other.url}", "alpha"]
    box.recipe(pip=pip)
    assert "under the name tool" in box.run("lock", "demo", code=3).stderr
    box.recipe(pip=pip, indexes={"tool": site.url})
    box.run("create", "demo")
    assert not ran.exists()


def test_of_one_project_the_first_index_with_a_fitting_version_wins(box, site, other):
    other.add("alpha", "1.0")
    other.add("flame", "2.0+cu126")
    for version in ("1.0", "2.0", "3.0"):
        site.add("alpha", version)
        site.add("flame", version)
    site.add("app", "1.0", ["alpha"])
    site.add("app", "2.0", ["alpha>=2"])
    extra = f"--extra-index-url {other.url}"
    box.recipe(pip=[extra, "alpha", "flame"])
    box.run("lock", "demo")
    assert (box.versions()["alpha"], box.versions()["flame"]) == ("1.0", "2.0+cu126")
    box.recipe(pip=[extra, "app", "flame"])
    box.run("lock", "demo", "--update")
    assert (box.versions()["app"], box.versions()["alpha"]) == ("2.0", "3.0")
    assert (origin(box, "alpha"), origin(box, "flame")) == ("pypi", "other")


@pytest.mark.parametrize(("content", "code"), [(None, 0), ({"other.py": ""}, 3)])
def test_an_index_that_states_no_hashes_is_judged_by_its_files(box, site, other, content, code):
    site.add("alpha")
    other.add("alpha", files=content)
    page = other.path / "simple/alpha/index.html"
    page.write_text(re.sub(r"#sha256=\w+", "", page.read_text()))
    box.recipe(pip=[f"--extra-index-url {other.url}", "alpha"])
    box.run("lock", "demo", code=code)


def test_a_directory_of_own_builds_comes_first(box, site, other):
    for version in ("1.0", "2.0"):
        site.add("alpha", version)
    other.add("alpha", "1.0", files={"alpha.py": "VERSION = 'ours'"})
    box.recipe(pip=[f"--find-links {other.path}/files", "alpha"])
    box.run("lock", "demo")
    assert box.locked()["alpha"]["url"].startswith(other.path.as_uri())


def test_an_exact_version_that_only_a_list_of_files_has_is_not_in_doubt(box, site, other):
    site.add("flame", "2.0")
    other.add("flame", "1.13.0a0+git6c")
    box.recipe(pip=[f"-f {other.url}/flame/", "flame==1.13.0a0+git6c"])
    box.run("lock", "demo")
    assert origin(box, "flame") == "other"
    site.add("alpha")
    other.add("alpha", files={"other.py": ""})
    box.recipe(pip=[f"-f {other.url}/alpha/", "alpha==1.0"])
    assert "different projects" in box.run("lock", "demo", code=3).stderr


def test_no_other_index_is_asked_for_a_pinned_name(box, site, other):
    third = Served(box, "third")
    site.add("app", requires=["Our_Lib", "our-tool"])
    for index, version in ((site, "9.0"), (other, "1.0"), (third, "2.0")):
        index.add("our-lib", version)
        index.add("our-tool", version)
    other.add("app", "9.0")
    set_pypi(box, index=site.url, indexes={"ours": {"url": other.url}})
    box.recipe(pip=["app"], indexes={"Our_*": "ours", "our-t*": third.url})
    box.run("lock", "demo")
    assert box.versions() == {"python": "3.11.0", "app": "1.0", "our-lib": "1.0", "our-tool": "2.0"}
    assert (site.asked, other.asked, third.asked) == ({"app"}, {"our-lib"}, {"our-tool"})

    box.recipe(pip=["our-lib>1"], indexes={"our-lib": "ours"})
    assert f"from {other.url} alone" in box.run("lock", "demo", code=3).stderr
    assert site.asked == {"app"}


def test_a_new_pin_moves_a_locked_package(box, site, other):
    site.add("alpha")
    other.add("alpha", files={"alpha.py": "VERSION = 'ours'"})
    box.recipe(pip=["alpha"])
    box.run("lock", "demo")
    box.recipe(pip=["alpha"], indexes={"alpha": other.url})
    assert "`indexes` has changed" in box.run("lock", "demo", "--check", code=1).stderr
    box.run("lock", "demo")
    assert origin(box, "alpha") == "other"


@pytest.mark.parametrize(
    ("pins", "words"),
    [
        ({"alpha": "uors"}, "did you mean 'ours'"),
        ({"alpha>=1": "ours"}, "not a pip name"),
        ({"alpha": "ours", "Alpha": "ours"}, "twice"),
        ({"alpha": ""}, "names no index"),
        ({"alpha": "http://me:hunter2@127.0.0.1/simple"}, "holds a password"),
        ({"al*": "ours", "*ha": "pypi"}, "an entry of its own"),
    ],
)
def test_pins_that_cannot_be_followed_are_refused(box, site, other, pins, words):
    set_pypi(box, index=site.url, indexes={"ours": other.url})
    box.recipe(pip=["alpha"], indexes=pins)
    said = box.run("lock", "demo", code=2).stderr
    assert words in said and "hunter2" not in said


def test_a_dependency_that_the_usual_indexes_lack_comes_from_its_users_index(box, site, other):
    other.add("flame", requires=["kernels", "common"])
    other.add("kernels", requires=["deeper"])
    other.add_sdist("deeper", build_requires=["tool"], on_build="import tool")
    for name in ("tool", "unrelated"):
        other.add(name)
    other.add("common", "9.0")
    site.add("common", "1.0")
    box.recipe(pip=["flame"], indexes={"flame": other.url})
    box.run("lock", "demo", "--portable")
    assert box.versions()["common"] == "1.0"
    box.run("create", "demo", env={"ENVBUILD_CACHE_DIR": str(box.path / "cold")})
    assert list(box.current().glob("lib/*/site-packages/deeper.py"))
    box.recipe(pip=["flame", "unrelated"], indexes={"flame": other.url})
    box.run("lock", "demo", code=3)


def test_pypi_is_asked_last_and_serves_only_the_same_project(box, pypi, other):
    for index in (pypi, other):
        index.add("shared", "1.0")
    pypi.add("shared", "2.0")
    pypi.add("plain")
    other.add("ourlib", "1.0")
    pypi.add("ourlib", "9.0")

    def lock(*lines):
        box.recipe(pip=[f"--extra-index-url {other.url}", *lines])
        return lock_here(box)

    assert lock("ourlib", "shared", "plain").items() >= {("ourlib", "1.0"), ("shared", "1.0")}
    assert pypi.asked == {"plain"}
    assert lock("shared>1")["shared"] == "2.0"
    with pytest.raises(Unsatisfiable) as refusal:
        lock("ourlib>1")
    assert f'indexes: {{ourlib: "{pypi.url}"}}' in refusal.value.hint


def test_pypi_cannot_supply_a_strangers_project_for_a_pinned_packages_need(box, pypi, other):
    other.add("flame", requires=["kernels", "common"])
    other.add("kernels", "1.0")
    ran = box.path / "ran"
    tree = source_tree("kernels", "9.0")
    del tree["PKG-INFO"]
    tree["backend.py"] += f"open({str(ran)!r}, 'w')\n"
    pypi.add_sdist("kernels", "9.0", tree=tree)
    for index in (pypi, other):
        index.add("common", "1.0")
    pypi.add("common", "2.0")
    pypi.add("app", requires=["namesake"])
    pypi.add("namesake", "1.0")
    other.add("namesake", "9.0")
    box.recipe(pip=["flame", "app"], indexes={"flame": other.url})
    versions = lock_here(box)
    assert (versions["kernels"], versions["common"], versions["namesake"]) == ("1.0", "2.0", "1.0")
    assert not ran.exists()


@pytest.mark.parametrize("status", [401, 403, 500])
def test_an_index_that_fails_is_not_passed_over(box, site, other, status):
    site.add("alpha", "9.0")
    other.add("alpha", "1.0")
    box.server.faults["/other/simple/"] = [status] * 99
    box.recipe(pip=[f"--extra-index-url {other.url}", "alpha"])
    assert other.url in box.run("lock", "demo", code=4).stderr


def test_an_index_may_answer_403_for_what_it_lacks(box, site, other):
    site.add("alpha")
    other.add("alpha", "9.0")
    (other.path / "simple/index.html").touch()
    box.server.faults["/other/simple/alpha"] = [403] * 99
    box.recipe(pip=[f"--extra-index-url {other.url}", "alpha"])
    box.run("lock", "demo")
    assert box.versions()["alpha"] == "1.0"


def test_several_indexes_are_solved_offline_from_the_cache(box, site, other):
    other.add("app", requires=["beta"])
    site.add("beta")
    extra = f"--extra-index-url {other.url}"
    box.recipe(pip=[extra, "app"])
    box.run("lock", "demo")
    before = box.locked()
    box.server.requests.clear()
    box.run("lock", "demo", "--update", "--offline")
    assert box.locked() == before
    box.recipe(pip=[extra, "app", "unseen"])
    assert "without --offline" in box.run("lock", "demo", "--offline", code=4).stderr
    assert box.server.requests == []


def test_a_named_index_has_its_own_credentials_also_for_layers(box, site):
    server = Server(box.path / "private")
    server.credentials = "reader:hunter2"
    private = Index(server.root)
    for name in ("our-a", "our-b"):
        private.add(name, "1.0")
        site.add(name, "9.0")
    url = server.url.replace("://", "://reader:${SITE_TOKEN}@") + "/simple"
    set_pypi(box, index=site.url, indexes={"ours": {"url": url}})
    box.recipe(pip=["our-a"], indexes={"our-*": "ours"})
    assert "SITE_TOKEN" in box.run("lock", "demo", code=2).stderr
    box.env["SITE_TOKEN"] = "hunter2"
    box.run("lock", "demo")
    for file in (path for path in box.cache.rglob("*") if path.is_file()):
        assert b"hunter2" not in file.read_bytes(), file
    shutil.rmtree(box.cache)
    box.run("create", "demo")

    set_pypi(box, index=site.url)  # The researcher's file does not know the name.
    (change,) = box.json("extend", "demo", "layer", "--pip", "our-b")["changes"]
    server.stop()
    assert (change["name"], change["new"]) == ("our-b", "1.0")
    for file in (path for path in box.workspace.rglob("*") if path.is_file()):
        assert b"hunter2" not in file.read_bytes(), file


def test_a_layer_refuses_two_projects_under_one_name(box, site, other):
    site.add("alpha")
    site.add("ourlib", "1.0")
    other.add("ourlib", "9.0")
    box.recipe(pip=[f"--extra-index-url {other.url}", "alpha"])
    box.run("create", "demo")
    said = box.run("extend", "demo", "layer", "--pip", "ourlib", code=3).stderr
    assert "different projects" in said
    box.run("extend", "demo", "layer", "--pip", f"--index-url {other.url}", "--pip", "ourlib")


def test_a_mirror_keeps_the_projects_of_two_indexes_apart(box, site, other):
    site.add("ourlib", "9.0")
    other.add("ourlib", "1.0")
    site.add("foreign", "1.0")
    other.add("foreign", "9.0")
    set_pypi(box, index=site.url, indexes={"ours": other.url})
    pins = {"ourlib": "ours", "foreign": other.url}
    box.recipe(pip=["ourlib", "foreign"], indexes=pins)
    box.recipe("plain", pip=["ourlib", "foreign"])
    box.run("lock", "demo", "plain")
    before = [box.versions(name) for name in ("demo", "plain")]
    box.run("mirror", box.lock_directory(), box.lock_directory("plain"), "-o", box.path / "mirror")
    box.server.stop()
    shutil.rmtree(box.cache)
    shutil.rmtree(box.workspace / "locks")
    offline = ("--offline", "--channels", box.path / "mirror/channels.yaml")
    box.run("lock", "demo", "plain", *offline)
    assert [box.versions(name) for name in ("demo", "plain")] == before
    box.run("create", "demo", *offline)

    box.run("mirror", box.lock_directory("plain"), "-o", box.path / "mirror", "--prune", *offline)
    assert not (box.path / "mirror/pypi/indexes").exists()


@pytest.mark.parametrize("source", ["PIP_INDEX_URL", "pip.conf"])
def test_pips_index_serves_where_nothing_else_names_one(box, site, other, source):
    site.add("alpha", "2.0")
    other.add("alpha", "1.0")
    url = other.url.replace("://", "://me:hunter2@")
    (box.home / ".config/pip").mkdir(parents=True)
    text = f"[global]\nindex-url = {site.url}\n[install]\nindex_url = {url}\n"
    (box.home / ".config/pip/pip.conf").write_text(text if source == "pip.conf" else "")
    box.env |= {source: url} if source.isupper() else {}
    box.recipe(pip=["alpha"])
    assert source not in box.run("lock", "demo").stderr
    assert origin(box, "alpha") == "pypi"

    set_pypi(box)
    said = box.run("lock", "demo", "--update").stderr
    assert re.search(f"the Python index is the one in .*{source}", said)
    assert origin(box, "alpha") == "other"
    assert "hunter2" not in said + "".join(f.read_text() for f in box.lock_directory().iterdir())

    box.recipe(pip=[f"--index-url {site.url}", "alpha"])
    box.run("lock", "demo", "--update")
    assert origin(box, "alpha") == "pypi"


def test_unreadable_settings_of_pip_stop_a_solve_and_no_install(box, site):
    site.add("alpha")
    box.recipe(pip=["alpha"])
    box.run("lock", "demo")
    set_pypi(box)
    box.env["PIP_CONFIG_FILE"] = str(box.write("pip.conf", "index-url = http://me:hunter2@x/"))
    said = box.run("lock", "demo", "--update", code=2).stderr
    assert "pip.conf" in said and "hunter2" not in said
    box.run("create", "demo")


def test_an_extending_recipe_adds_and_removes_pins(box, site, other):
    for name in ("alpha", "beta", "gamma"):
        site.add(name, "1.0")
        other.add(name, "2.0")
    pins = {"alpha": other.url, "beta": other.url}
    box.recipe("base", pip=["alpha", "beta", "gamma"], indexes=pins)
    box.recipe(extends="base", indexes={"beta": None, "gamma": other.url})
    box.run("lock", "demo")
    assert [box.versions()[name] for name in ("alpha", "beta", "gamma")] == ["2.0", "1.0", "2.0"]


@pytest.mark.parametrize("pip", [[], ["alpha"]])
def test_a_layer_asks_the_sites_index_in_place_of_pypi(box, pypi, site, other, monkeypatch, pip):
    site.add("alpha")
    for index, version in ((site, "1.0"), (other, "2.0"), (pypi, "9.0")):
        index.add("ourlib", version)
    set_pypi(box, index=site.url.replace("://", "://reader:${SITE_TOKEN}@"))
    box.recipe(dependencies=["python"], pip=pip)
    box.run("create", "demo", env={"SITE_TOKEN": "hunter2"})
    assert "hunter2" not in (box.current() / ".envbuild/python-index").read_text()

    def version_in(layer):
        researcher = Workspace(box.home, cache=box.cache)
        (change,) = researcher.extend(box.current(), box.home / layer, pip=["ourlib"]).changes
        return change.new

    assert version_in("plain") == "1.0"
    assert pypi.asked == set()
    monkeypatch.setenv("PIP_INDEX_URL", other.url)
    assert version_in("own") == "2.0"
