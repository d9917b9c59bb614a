"""What `gc` spares."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

import envbuild

DAY = 86400


@pytest.fixture
def publish(sandbox, workspace):
    def published(version, creator=workspace):
        sandbox.channel.add("alpha", version)
        sandbox.recipe(dependencies=[f"alpha {version}"])
        workspace.lock("demo")
        return Path(creator.create("demo", verify=False).prefix)

    return published


def let_pass(home, seconds):
    file = home / ".history.json"
    history = json.loads(file.read_text())
    history["published"] = [[name, at - seconds] for name, at in history["published"]]
    file.write_text(json.dumps(history))


def test_a_generation_is_spared_for_90_days_after_it_was_last_current(workspace, publish):
    first = publish("1")
    let_pass(first.parent, 100 * DAY)
    for version in "234":
        publish(version)
    let_pass(first.parent, 90 * DAY - 3600)
    assert workspace.gc().generations == []
    let_pass(first.parent, 7200)
    assert workspace.gc().generations == [str(first)]


def test_a_lost_history_costs_no_recent_generation(workspace, publish):
    generations = [publish(version) for version in "1234"]
    (generations[0].parent / ".history.json").unlink()
    assert workspace.gc().generations == []


def test_a_published_generation_that_lost_its_seal_is_no_leftover(workspace, publish):
    earlier, current = publish("1"), publish("2")
    for generation in (earlier, current):
        (generation / ".envbuild/seal.json").unlink()
    assert workspace.gc().generations == []
    (current.parent / ".history.json").unlink()
    workspace.gc(keep=0)
    assert current.is_dir()


def test_a_generation_that_is_being_built_is_spared(open_workspace, workspace, publish):
    doomed = []

    class Collector(envbuild.Reporter):
        @contextmanager
        def progress(self, *arguments, **options):
            doomed.append(workspace.gc(keep=0, dry_run=True).generations)
            yield lambda amount: None

    publish("1", open_workspace(Collector()))
    assert doomed
    assert not any(doomed)


def test_links_are_not_followed_out_of_the_root(sandbox, workspace, publish):
    earlier, current = publish("1"), publish("2")
    theirs = shutil.copytree(current.parent, sandbox.path / "theirs", symlinks=True)
    current.parent.with_name("linked").symlink_to(theirs)
    current.with_name("0123456789ab").symlink_to(theirs / earlier.name)
    assert workspace.gc(keep=0).generations == [str(earlier)]
    assert (theirs / earlier.name / "share/alpha/version").exists()


def test_a_negative_count_is_refused(workspace, publish):
    earlier, _ = publish("1"), publish("2")
    with pytest.raises(envbuild.BadInput):
        workspace.gc(keep=-1)
    assert earlier.is_dir()


def test_a_dry_run_removes_nothing_at_all(sandbox, workspace, publish):
    earlier, _ = publish("1"), publish("2")
    earlier.with_name(".envbuild-tmp-0123").touch()
    before = set(sandbox.path.rglob("*"))
    planned = workspace.gc(keep=0, dry_run=True)
    assert planned.generations == [str(earlier)]
    assert planned.cache_entries
    assert set(sandbox.path.rglob("*")) >= before


def test_what_another_command_is_writing_to_the_cache_is_spared(sandbox, workspace, publish):
    publish("1")
    scratch = sandbox.cache / "packages/.envbuild-tmp-0123"
    claim = sandbox.cache / "packages" / ("0" * 64) / ".claim/node2@elsewhere@1@1@00"
    claim.parent.mkdir(parents=True)
    for file in (scratch, claim):
        file.touch()
    workspace.gc()
    assert scratch.exists()
    assert claim.exists()
