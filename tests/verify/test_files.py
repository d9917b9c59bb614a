import base64
import json

import pytest

from envbuild.errors import BadInput
from envbuild.model.checks import Waiver
from envbuild.prefix import Prefix
from envbuild.report import Reporter
from envbuild.verify.checks import run_checks
from tests.verify.planted import SITE, having, link, only, sha256


def pip_install(env, name, files):
    rows = []
    for path, text in files.items():
        env.write(f"{SITE}/{path}", text)
        digest = base64.urlsafe_b64encode(bytes.fromhex(sha256(text))).decode().rstrip("=")
        rows.append(f"{path},sha256={digest},{len(text)}")
    record = f"{name}-2.0.dist-info/RECORD"
    env.write(f"{SITE}/{record}", "\n".join([*rows, f"{record},,"]))


def edit_record(env, name, change):
    file = env.path / f"conda-meta/{name}-1.0-0.json"
    record = json.loads(file.read_text())
    change(record)
    file.write_text(json.dumps(record))


def test_a_sound_environment_passes_and_gives_no_result_that_does_not_apply(env):
    env.add("alpha", {"lib/a.txt": "a", "lib/b.txt": link("a.txt"), "lib/x.pyc": "old"})
    env.write("lib/x.pyc", "recompiled")
    env.write("lib/__pycache__/new.pyc", "new")
    assert [(r.check, r.status) for r in env.check()] == [("files", "passed"), ("paths", "passed")]


@pytest.mark.parametrize("size", [4, 1 << 20])
def test_changed_and_missing_files_fail_and_name_their_owner(env, size):
    env.add("alpha", {"share/a": "a" * size})
    env.add("beta", {"share/b": "b"})
    env.write("share/a", "z" * size)
    (env.path / "share/b").unlink()
    assert [(r.message, r.path, r.owner) for r in having(env.check(), "failed")] == [
        ("share/a of alpha was changed", "share/a", "alpha"),
        ("share/b of beta is missing", "share/b", "beta"),
    ]


def test_an_added_file_is_a_warning(env):
    env.add("alpha", {"share/a": "a"})
    env.write("share/extra", "")
    result = only(env.check(), "files")
    assert (result.status, result.path) == ("warning", "share/extra")


@pytest.mark.parametrize("is_plain", [False, True])
def test_a_file_that_pip_overwrote_names_both_sides(env, is_plain):
    env.is_plain = is_plain
    env.add("numpy-base", {f"{SITE}/numpy/core.py": "conda's"})
    pip_install(env, "numpy", {"numpy/core.py": "pip's", "numpy/new.py": ""})
    results = env.check()
    (failure,) = having(results, "failed")
    assert failure.owner == "numpy-base"
    assert "pip's numpy" in failure.message
    assert {r.owner for r in having(results, "warning")} == (set() if is_plain else {"numpy"})


def test_a_conda_package_s_own_record_does_not_put_the_blame_on_pip(env):
    files = {"alpha.py": "a", "alpha-1.0.dist-info/RECORD": "alpha.py,,\n"}
    env.add("alpha", {f"{SITE}/{path}": text for path, text in files.items()})
    env.write(f"{SITE}/alpha.py", "edited")
    assert only(env.check(), "files").message == f"{SITE}/alpha.py of alpha was changed"


@pytest.mark.parametrize("is_plain", [False, True])
def test_a_wheel_s_files_are_checked(env, is_plain):
    env.is_plain = is_plain
    pip_install(env, "einops", {"einops.py": "wheel's"})
    for path in (f"{SITE}/einops.py", f"{SITE}/einops-2.0.dist-info/RECORD"):
        env.record.pip_files[path] = ("einops", sha256((env.path / path).read_bytes()))
    assert only(env.check(), "files").status == "passed"
    env.write(f"{SITE}/einops.py", "edited")
    assert only(env.check(), "files").message == f"{SITE}/einops.py of einops was changed"


def test_a_wheel_that_clashed_with_conda_fails(env):
    env.add("alpha", {"bin/tool": "a"})
    env.record.pip_clashes["bin/tool"] = "toolkit"
    result = only(env.check(), "files")
    assert (result.status, result.path, result.owner) == ("failed", "bin/tool", "alpha")
    assert "toolkit" in result.message
    env.record.pip_clashes["bin/tool"] = "alpha"
    assert only(env.check(), "files").status == "warning"


def test_what_post_link_scripts_did_is_expected(env):
    env.add("alpha", {"etc/edited": "a", "etc/removed": "b"})
    env.write("etc/edited", "new")
    env.write("etc/made", "made")
    (env.path / "etc/removed").unlink()
    changes = {"etc/edited": sha256("new"), "etc/made": sha256("made"), "etc/removed": None}
    env.record.post_link_changes = changes
    assert only(env.check(), "files").status == "passed"
    env.write("etc/made", "edited")
    assert "post-link" in only(env.check(), "files").message


@pytest.mark.parametrize(
    ("path", "planted", "fault"),
    [
        ("lib/current", link("two"), "now leads to two"),
        ("lib/current", "something else", "was changed"),
        ("lib/two", link("one"), "was replaced by a link"),
    ],
)
def test_tampered_links_fail(env, path, planted, fault):
    env.add("alpha", {"lib/one": "1", "lib/two": "2", "lib/current": link("one")})
    env.write(path, planted)
    assert only(env.check(), "files").message == f"{path} of alpha {fault}"


def test_a_file_installed_through_a_linked_directory_is_found(env):
    env.add("base", {"lib/keep": "", "lib64": link("lib")})
    env.add("alpha", {"lib64/a": "a"})
    assert only(env.check(), "files").status == "passed"


def test_a_file_with_the_prefix_written_in_is_judged_as_installed(env):
    env.add("alpha", {"etc/config": "/placeholder"})
    env.write("etc/config", "/prefix")
    stated = {"prefix_placeholder": "/placeholder", "sha256_in_prefix": sha256("/prefix")}
    edit_record(env, "alpha", lambda record: record["paths_data"]["paths"][0].update(stated))
    assert only(env.check(), "files").status == "passed"
    env.write("etc/config", "/placeholder")
    assert only(env.check(), "files").status == "failed"


def test_the_installed_packages_must_be_the_locked_ones(env):
    for name in ("gone", "other", "unlocked"):
        env.add(name)
    env.packages.pop()
    (env.path / "conda-meta/gone-1.0-0.json").unlink()
    edit_record(env, "other", lambda record: record.update(version="2.0"))
    found = {r.owner: r.status for r in env.check() if r.check == "files"}
    assert found == {"gone": "failed", "other": "failed", "unlocked": "warning"}


def test_a_waiver_covers_only_its_check_and_paths(env):
    env.add("alpha", {"etc/site/a": "a", "share/b": "b"})
    env.write("etc/site/a", "edited")
    env.write("share/b", "edited")
    env.require(waive=(Waiver("files", "etc/*", "ours"), Waiver("libraries", "*", "no matter")))
    found = [(r.path, r.status, r.waived) for r in env.check() if r.check == "files"]
    assert found == [("etc/site/a", "warning", "ours"), ("share/b", "failed", "")]


def test_many_findings_of_one_kind_are_counted_and_listed_as_details(env):
    env.add("alpha", {f"share/{number}": "a" for number in range(50)})
    for file in (env.path / "share").iterdir():
        file.unlink()
    reporter, details = Reporter(), []
    reporter.detail = details.append
    failures = having(env.check(reporter), "failed")
    assert (len(failures), len(details)) == (21, 30)
    assert failures[-1].message.startswith("and 30 more in alpha")


def test_a_directory_that_is_no_environment_is_refused(tmp_path):
    with pytest.raises(BadInput, match="not a conda environment"):
        run_checks(Prefix(tmp_path), Reporter())


def test_what_the_linker_set_aside_after_a_clash_is_not_judged(env):
    env.add("loser", {"__clobbers__/loser/lib/a": "1", "__clobbers__/loser/lib/b": link("a")})
    env.write("__clobbers__/loser/lib/b", link("elsewhere"))
    assert only(env.check(), "files").status == "passed"


@pytest.mark.parametrize(
    ("is_plain", "hook", "status"),
    [
        (True, "tool reconfigure", "warning"),
        (True, "export A=1", "failed"),
        (False, "tool reconfigure", "failed"),
    ],
)
def test_a_script_that_runs_at_each_activation_may_rewrite_its_settings(
    env, is_plain, hook, status
):
    env.is_plain = is_plain
    env.add("alpha", {"etc/conda/activate.d/alpha.sh": hook, "etc/settings": "old"})
    env.write("etc/settings", "new")
    assert only(env.check(), "files").status == status


def test_creating_again_is_no_remedy_for_what_create_has_just_found(env):
    env.add("alpha", {"share/a": "a"})
    env.write("share/a", "b")
    assert "create --rebuild" in only(env.check(), "files").remedy
    assert "create" not in only(env.check(is_new=True), "files").remedy


def test_a_cache_that_a_program_left_under_var_is_a_note(env):
    env.write("var/cache/fonts/index", "")
    assert {result.status for result in env.check()} == {"passed"}


def test_a_layer_holds_only_links_to_its_base_and_what_its_owner_adds(env, tmp_path):
    env.add("alpha", {"bin/tool": "a"})
    env.path.rename(base := tmp_path / "base")
    (env.path / "conda-meta").mkdir(parents=True)
    env.write("bin/tool", link(str(base / "bin/tool")))
    env.record.base, env.record.base_files = str(base), ["bin/tool"]
    pip_install(env, "einops", {"einops.py": ""})
    assert {result.status for result in env.check()} == {"passed"}
    (env.path / "bin/tool").unlink()
    (failure,) = having(env.check(), "failed")
    assert failure.message == "bin/tool of the base is missing"
    assert "envbuild extend" in failure.remedy
