"""`lock` reads wheels' metadata and not the wheels, and announces what it must download."""

import hashlib
import io
import json
import random
import re
import shutil
import tarfile
import zipfile

import pytest

from envbuild.cli.console import Console
from envbuild.fetch import uv
from tests.support.channel import Index, site_packages, source_tree, wheel

pytestmark = pytest.mark.thorough

SIZE = 3_000_000
PADDING = random.Random(0).randbytes(SIZE)


@pytest.fixture
def wheels(box):
    """Two large wheels, of which alpha needs beta, and a recipe that asks for alpha."""
    box.recipe(python="3.11", pip=["alpha"])
    return [
        box.index.add("alpha", requires=["beta>=1"], files={"alpha.bin": PADDING}),
        box.index.add("beta", files={"beta.bin": PADDING}),
    ]


@pytest.fixture
def sent_by_notice(box, monkeypatch):
    """Each notice, with the bytes of wheels that had been sent when it came."""
    seen, notice = {}, Console.notice

    def recording(console, text):
        seen.setdefault(text, sent(box))
        notice(console, text)

    monkeypatch.setattr(Console, "notice", recording)
    return seen


def sent(box, suffix=".whl"):
    return sum(
        size for path, size in box.server.sent.items() if path.split("?")[0].endswith(suffix)
    )


def downloads(box):
    """The names of the wheels that were asked for whole."""
    return sorted(p.rpartition("/")[2] for p in box.server.downloads if p.endswith(".whl"))


def sha256(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()


def assert_locked(box, wheels):
    locked = box.locked()
    assert [locked[name]["hash"]["sha256"] for name in ("alpha", "beta")] == [*map(sha256, wheels)]
    assert locked["alpha"]["dependencies"] == {"beta": ">=1"}


def lock_files(box):
    return {file.name: file.read_text() for file in box.lock_directory().iterdir()}


def lock_anew(box, *options, **keywords):
    shutil.rmtree(box.workspace / "locks")
    return box.run("lock", "demo", *options, **keywords)


def drop_hashes(box):
    for page in box.index.path.rglob("index.html"):
        page.write_text(re.sub(r"#sha256=\w+", "", page.read_text()))


def serve_metadata(box, wheels):
    for file in wheels:
        with zipfile.ZipFile(file) as archive:
            (member,) = (name for name in archive.namelist() if name.endswith("/METADATA"))
            file.with_name(f"{file.name}.metadata").write_bytes(archive.read(member))
    for page in box.index.path.glob("simple/*/index.html"):
        page.write_text(page.read_text().replace("<a ", '<a data-core-metadata="true" '))


def as_html(box, wheels):
    return ["alpha"]


def as_json(box, wheels):
    for file in wheels:
        name = file.name.split("-")[0]
        entry = {"filename": file.name, "url": f"../../files/{file.name}"}
        entry |= {"hashes": {"sha256": sha256(file)}, "size": file.stat().st_size}
        page = {"meta": {"api-version": "1.1"}, "name": name, "files": [entry]}
        (box.index.path / "simple" / name / "index.json").write_text(json.dumps(page))
    return ["alpha"]


def with_a_query(box, wheels):
    for page in box.index.path.glob("simple/*/index.html"):
        page.write_text(page.read_text().replace(".whl#", ".whl?copy=1#"))
    return ["alpha"]


def with_a_second_index(box, wheels):
    Index(box.served / "own").add("other")
    return [f"--extra-index-url {box.server.url}/own/simple", "alpha"]


def as_links(box, wheels):
    links = (f'<a href="{file.name}#sha256={sha256(file)}">{file.name}</a>' for file in wheels)
    (box.index.path / "files/index.html").write_text("\n".join(links))
    return ["--no-index", f"--find-links {box.server.url}/pypi/files/", "alpha"]


def by_url(box, wheels):
    return [f"alpha @ {box.server.url}/pypi/files/{wheels[0].name}#sha256={sha256(wheels[0])}"]


def redirected(box, wheels):
    shutil.copytree(box.index.path / "files", box.served / "store")
    for file in wheels:
        box.server.faults[f"/files/{file.name}"] = [(302, f"/store/{file.name}")] * 99
    return ["alpha"]


FORMS = [as_html, as_json, with_a_query, with_a_second_index, as_links, by_url, redirected]


@pytest.mark.parametrize("refuses_head", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_metadata_is_read_by_ranges(box, wheels, form, refuses_head):
    box.server.refuses_head = refuses_head
    box.recipe(python="3.11", pip=form(box, wheels))
    assert "downloading" not in box.run("lock", "demo").stderr
    assert_locked(box, wheels)
    assert 0 < sent(box) < SIZE / 20


@pytest.mark.parametrize("refuses_head", [False, True])
def test_ranges_carry_the_index_s_login(box, wheels, refuses_head):
    box.server.credentials, box.server.refuses_head = "me:secret-word", refuses_head
    url = box.server.url.replace("://", "://me:${TOKEN}@")
    box.set_channels(main={"url": f"{url}/main"})
    box.recipe(python="3.11", pip=[f"--index-url {url}/pypi/simple", "alpha"])
    box.run("lock", "demo", env={"TOKEN": "secret-word"})
    assert_locked(box, wheels)
    assert 0 < sent(box) < SIZE / 20
    assert not [f for f in box.cache.rglob("*") if f.is_file() and b"secret-word" in f.read_bytes()]


def test_metadata_that_is_served_apart_comes_first(box, wheels):
    serve_metadata(box, wheels)
    as_json(box, wheels)
    for page in box.index.path.glob("simple/*/index.json"):
        page.write_text(page.read_text().replace('"url"', '"core-metadata": true, "url"'))
    box.run("lock", "demo")
    assert_locked(box, wheels)
    assert not [request for request in box.server.requests if request.path.endswith(".whl")]


def test_metadata_far_from_the_end_of_a_wheel_is_found(box):
    many = {f"alpha/module_{number}.py": "" for number in range(3000)}
    first = {"alpha-1.0.dist-info/METADATA": ""}
    box.index.add("alpha", requires=["beta<2"], files=first | {"alpha.bin": PADDING} | many)
    box.index.add("beta")
    box.recipe(python="3.11", pip=["alpha"])
    box.run("lock", "demo")
    assert box.locked()["alpha"]["dependencies"] == {"beta": "<2"}
    assert sent(box) < SIZE / 4


def test_the_lock_is_the_same_however_the_metadata_was_read(box, wheels):
    box.server.ranges = "absent"
    box.run("lock", "demo")
    from_whole_files = lock_files(box)
    assert str(wheels[0].stat().st_size) in from_whole_files["stack.json"]
    box.server.ranges = "taken"
    for prepare in (as_html, serve_metadata):
        prepare(box, wheels)
        shutil.rmtree(box.cache)
        lock_anew(box)
        assert lock_files(box) == from_whole_files


@pytest.mark.parametrize("form", [as_html, with_a_second_index, by_url])
@pytest.mark.parametrize("server", [{}, {"refuses_head": True}, {"ranges": "absent"}])
def test_what_was_read_serves_offline(box, wheels, form, server):
    vars(box.server).update(server)
    box.recipe(python="3.11", pip=form(box, wheels))
    box.run("lock", "demo")
    online = lock_files(box)
    box.server.stop()
    lock_anew(box, "--offline")
    assert lock_files(box) == online


@pytest.mark.parametrize("ranges", ["absent", "ignored"])
def test_with_no_ranges_each_wheel_is_announced_and_downloaded_once(box, wheels, ranges):
    box.server.ranges = ranges
    said = box.run("lock", "demo").stderr
    assert_locked(box, wheels)
    for file in wheels:
        assert f"downloading {file.name} (3 MB) for metadata, as the server gives" in said
    box.run("create", "demo", "--no-verify")
    assert downloads(box) == [file.name for file in wheels]


@pytest.mark.parametrize("server", [{}, {"refuses_head": True}])
def test_with_no_hashes_the_size_is_said_first(box, wheels, sent_by_notice, server):
    vars(box.server).update(server)
    drop_hashes(box)
    box.run("lock", "demo")
    assert_locked(box, wheels)
    first = next(text for text in sent_by_notice if text.startswith("downloading"))
    assert f"{wheels[0].name} (3 MB)" in first and "no sha256 is stated" in first
    assert sent_by_notice[first] < SIZE / 20
    assert downloads(box) == [file.name for file in wheels]


def test_several_downloads_share_a_notice_and_a_later_lock_repeats_none(box, wheels):
    drop_hashes(box)
    assert "downloading 2 files (6 MB) to hash" in box.run("lock", "demo").stderr
    shutil.rmtree(box.cache)
    box.index.add("gamma")
    box.recipe(python="3.11", pip=["alpha", "gamma"])
    assert "downloading" not in box.run("lock", "demo").stderr
    assert downloads(box) == [file.name for file in wheels]


def test_a_url_with_no_hash_is_announced_and_downloaded_once(box, wheels, sent_by_notice):
    box.recipe(python="3.11", pip=[f"{box.server.url}/pypi/files/{wheels[0].name}"])
    box.run("lock", "demo")
    assert_locked(box, wheels)
    notice = f"downloading {wheels[0].name} (3 MB) to hash, as no sha256 is stated"
    assert sent_by_notice[notice] < SIZE / 20
    assert downloads(box) == [wheels[0].name]


def test_wheels_that_uv_cannot_read_are_read_a_level_at_a_time(box, monkeypatch):
    box.server.refuses_head = True
    leaves = [f"leaf{number}" for number in range(20)]
    for name in leaves:
        box.index.add(name, requires=["shared<2"])
    box.index.add("shared", "1.0")
    box.index.add("shared", "2.0")
    box.index.add("top", "1.0", [*leaves, "shared"])
    box.index.add("top", "2.0", ["leaf0", "shared>=2"])
    runs, run_program = [], uv.run_program
    monkeypatch.setattr(uv, "run_program", lambda *a, **k: runs.append(a) or run_program(*a, **k))
    box.recipe(python="3.11", pip=["top"])
    box.run("lock", "demo")
    versions = box.versions()
    assert (versions["top"], versions["shared"]) == ("1.0", "1.0")
    assert versions.keys() >= set(leaves)
    assert len(runs) < len(leaves)


def test_a_build_gets_its_tools_from_a_server_with_no_ranges(box):
    box.server.ranges = "absent"
    box.index.add("helper")
    box.index.add("tool", requires=["helper"])
    tree = source_tree(
        "gamma", requires=["tool"], build_requires=["tool"], on_build="import helper"
    )
    box.index.add_sdist("gamma", tree=tree | {"PKG-INFO": "Name: gamma\nVersion: 1.0\n"})
    box.recipe(python="3.11", pip=["gamma", "tool"])
    box.run("lock", "demo")
    assert box.locked()["gamma"]["dependencies"] == {"tool": "*"}
    assert "helper" in box.versions()


def test_an_sdist_and_the_tools_that_uv_fetches_are_announced(box):
    tool = box.index.add("tool", files={"tool.bin": PADDING})
    tree = source_tree("gamma", build_requires=["tool"]) | {"data": PADDING}
    source = box.index.add_sdist("gamma", tree=tree)
    box.recipe(python="3.11", pip=["gamma"])
    said = box.run("lock", "demo").stderr
    assert f"downloading {source.name} (3 MB) for uv" in said
    assert f"downloading {source.name} (3 MB) to read the source" in said
    assert f"downloading {tool.name} (3 MB) for uv" in said


def test_files_that_are_compared_across_indexes_are_announced(box, wheels):
    Index(box.served / "own").add("beta", files={"beta.bin": PADDING})
    drop_hashes(box)
    box.recipe(python="3.11", pip=[f"--extra-index-url {box.server.url}/own/simple", "beta"])
    assert f"downloading {wheels[1].name} (3 MB) to tell whether" in box.run("lock", "demo").stderr


def test_a_wheel_that_is_not_the_listed_one_is_refused_by_its_size(box, wheels):
    as_json(box, wheels)
    wheels[1].write_bytes(wheel("beta")[1])
    assert "hash mismatch" in box.run("lock", "demo", code=4).stderr


@pytest.mark.parametrize("extension", [".conda", ".tar.bz2"])
def test_a_conda_archive_that_must_be_fetched_is_announced(box, extension):
    box.server.ranges = "absent"
    archive = box.channel.add("large", files={"share/large": PADDING}, extension=extension)
    if extension == ".tar.bz2":
        box.channel.records["linux-64"][archive.name].pop("sha256")
        box.channel.publish("linux-64")
    box.index.add("alpha")
    box.recipe(python="3.11", dependencies=["large"], pip=["alpha"])
    assert f"downloading {archive.name} (3 MB)" in box.run("lock", "demo").stderr


@pytest.mark.parametrize("form", [as_html, with_a_second_index, as_links])
def test_of_a_release_with_no_hashes_only_the_chosen_file_is_downloaded(box, wheels, form):
    best = box.index.add("beta", tag="cp311-cp311-manylinux_2_17_x86_64")
    box.index.add_sdist("beta")
    box.recipe(pip=form(box, [*wheels, best]))
    drop_hashes(box)
    box.run("lock", "demo")
    assert_locked(box, [wheels[0], best])
    assert downloads(box) == [wheels[0].name, best.name]
    assert not sent(box, ".tar.gz")
    assert "0" * 32 not in "".join(lock_files(box).values())


def test_a_hash_option_chooses_among_files_with_no_stated_hash(box, wheels):
    box.index.add("beta", tag="cp311-cp311-manylinux_2_17_x86_64")
    drop_hashes(box)
    box.recipe(python="3.11", pip=["alpha", f"beta --hash=sha256:{sha256(wheels[1])}"])
    box.run("lock", "demo")
    assert_locked(box, wheels)


def test_each_page_is_fetched_once(box, wheels):
    box.run("lock", "demo")
    pages = [request.path for request in box.server.requests if "/simple/" in request.path]
    assert sorted(pages) == ["/pypi/simple/alpha/", "/pypi/simple/beta/"]


@pytest.fixture
def held_back(box):
    """conda supplies low 2.0 and could supply 1.0, so a lock asks uv what the other would allow."""
    for version in ("1.0", "2.0"):
        files = {f"{site_packages()}/low-{version}.dist-info/METADATA": ""}
        box.channel.add("low", version, ["python"], files=files)
    box.channel.add("user", depends=["low"])
    box.index.add("alpha", "1.0", ["low"])
    box.recipe(python="3.11", dependencies=["user"], pip=["alpha"])
    return box


def test_a_second_run_of_uv_fetches_no_page_again(held_back):
    held_back.run("lock", "demo")
    assert [r.path for r in held_back.server.requests if "/simple/" in r.path] == [
        "/pypi/simple/alpha/"
    ]


def test_a_second_run_of_uv_does_not_trust_an_earlier_command_s_page(held_back):
    box = held_back
    box.index.add("alpha", "2.0", ["low<2", "extra"])
    box.index.add("extra", "1.0")
    box.run("lock", "demo")
    box.index.add("extra", "2.0")
    lock_anew(box)
    assert (box.versions()["low"], box.versions()["extra"]) == ("1.0", "2.0")


def test_a_mirror_does_not_stand_in_for_a_url_with_no_hash(box, wheels):
    box.recipe(python="3.11", pip=[f"beta @ {box.server.url}/pypi/files/{wheels[1].name}"])
    box.run("lock", "demo")
    box.run("mirror", "demo", "-o", box.path / "mirror")
    wheels[1].write_bytes(wheel("beta")[1])
    lock_anew(box, "--channels", box.path / "mirror/channels.yaml")
    assert box.locked()["beta"]["hash"]["sha256"] == sha256(wheels[1])


def test_a_tar_bz2_whose_list_of_files_comes_late_is_announced(box):
    archive = box.channel.add("large", info={"about.json": PADDING.hex()})
    with tarfile.open(archive) as old:
        members = [(member, old.extractfile(member).read()) for member in old]
    with tarfile.open(archive, "w:bz2") as new:
        for member, data in reversed(members):
            new.addfile(member, io.BytesIO(data))
    box.index.add("alpha")
    box.recipe(python="3.11", dependencies=["large"], pip=["alpha"])
    assert f"{archive.name} (3 MB) as far as the list" in box.run("lock", "demo").stderr


def test_an_sdist_that_a_url_names_is_announced(box):
    source = box.index.add_sdist("gamma", tree=source_tree("gamma") | {"data": PADDING})
    box.recipe(python="3.11", pip=[f"gamma @ {box.server.url}/pypi/files/{source.name}"])
    said = box.run("lock", "demo").stderr
    assert box.locked()["gamma"]["hash"]["sha256"] == sha256(source)
    fetched = [path for path in box.server.downloads if path.endswith(source.name)]
    assert len(fetched) == said.count(f"downloading {source.name} (3 MB)") == 2
