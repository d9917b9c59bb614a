from dataclasses import replace

import pytest

from tests.support.channel import File
from tests.verify.planted import SITE, having, link, only

BUILD = "/opt/conda/conda-bld/alpha_1600/_h_env_placehold_placehold_pl"


def test_an_activation_path_that_is_gone_fails(env, tmp_path):
    mkl = tmp_path / "oneapi/mkl/2023.1"
    mkl.mkdir(parents=True)
    env.record.activation_paths[str(mkl)] = "MKLROOT"
    assert only(env.check(), "paths").status == "passed"
    mkl.rmdir()
    result = only(env.check(), "paths")
    assert (result.status, result.path) == ("failed", str(mkl))
    assert "MKLROOT" in result.message


@pytest.mark.parametrize(
    ("path", "file", "status"),
    [
        ("bin/tool", File(f"#!{BUILD}/bin/python3.8\n", 0o755), "failed"),
        ("bin/tool", File(f"#! {BUILD}/bin/perl -w\n", 0o755), "warning"),
        ("lib/data", link(f"{BUILD}/lib/data"), "warning"),
        (f"{SITE}/alpha.pth", "/home/conda/feedstock_root/work\n", "warning"),
        ("etc/conda/activate.d/alpha.sh", f'export HOME_OF_A="{BUILD}"\n', "warning"),
        ("etc/conda/activate.d/alpha.sh", f"# built in {BUILD}\n", "passed"),
        ("bin/alpha-config", f"#!/bin/sh\necho -fdebug-prefix-map={BUILD}=.\n", "passed"),
        ("lib/pkgconfig/alpha.pc", f"built_in={BUILD}\n", "passed"),
    ],
)
def test_a_build_directory_counts_where_it_takes_effect(env, path, file, status):
    env.add("alpha", {path: file})
    assert only(env.check(), "paths").status == status


@pytest.mark.parametrize(
    ("interpreter", "asked", "needs", "status"),
    [
        ("perl", ["app"], [], "passed"),
        ("tclsh8.6", ["app"], [], "passed"),
        ("perl", ["app", "alpha"], [], "warning"),
        ("perl5.32", ["app"], ["perl"], "warning"),
        ("tclsh8.6", ["app"], ["tk"], "warning"),
        ("bash", ["app"], [], "warning"),
        ("python3", ["app"], [], "failed"),
    ],
)
def test_a_dependencys_script_in_a_language_that_it_does_without_is_a_note(
    env, interpreter, asked, needs, status
):
    env.add("tk", {"bin/tclsh8.6": ""})
    env.add("alpha", {"bin/tool": File(f"#! {BUILD}/bin/{interpreter}\n", 0o755)})
    env.add("app")
    for position, names in ((1, needs), (2, ["alpha", "tk"])):
        package = env.packages[position]
        env.packages[position] = package._replace(dependencies=dict.fromkeys(names, ""))
    env.stack = replace(env.stack, dependencies=tuple(asked))
    (finding,) = (result for result in env.check() if result.path == "bin/tool")
    assert finding.status == status


def test_a_library_search_path_into_a_build_directory_that_exists_is_a_warning(env, cc, tmp_path):
    (build := tmp_path / "conda-bld/lib").mkdir(parents=True)
    env.add("alpha", {"lib/libx.so": cc.library("libx.so", f"-Wl,-rpath,$ORIGIN:{build}")})
    result = only(env.check(), "paths")
    assert (result.status, result.path, result.owner) == ("warning", "lib/libx.so", "alpha")


def test_the_compiler_s_own_directory_in_a_search_path_is_a_note(env, cc):
    env.add("tk", {"lib/libx.so": cc.library("libx.so", "-Wl,-rpath,/croot/tk/_build_env/lib")})
    (note,) = (result for result in env.check() if result.owner == "tk")
    assert (note.status, note.message[:5]) == ("passed", "note:")


def test_an_image_tree_is_judged_by_the_place_where_it_will_run(env, cc):
    env.record.runtime_prefix = "/opt/image"
    env.record.activation_paths["/opt/image/bin"] = "PATH"
    files = {"bin/tool": "#!/opt/image/bin/python\n", "bin/user": cc.program_needing("libx.so.1")}
    files |= {
        "lib/libx.so.1.0": cc.library("x"),
        "lib/libx.so.1": link("/opt/image/lib/libx.so.1.0"),
    }
    env.add("alpha", files)
    results = env.check(runtime=False)
    assert having(results, "passed") == results
    env.add("beta", {"bin/staged": f"#!{env.path}/bin/python\n"})
    assert only(env.check(runtime=False), "paths").status == "failed"


def test_a_moved_environment_fails_and_is_not_run(env):
    env.record.runtime_prefix = "/opt/elsewhere"
    env.require(commands=("true",))
    found = [(r.check, r.status) for r in env.check(static=False)]
    assert found == [("paths", "failed"), ("commands", "skipped")]
