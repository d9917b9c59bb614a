"""What packages' scripts do at activation, and what they may not do."""

import json
import subprocess

import pytest

from envbuild.activation.scripts import lock_scripts
from envbuild.activation.stored import search_path
from envbuild.prefix import Prefix
from tests.activation.prefixes import HOOK, make_lock, make_lock_directory, make_prefix, write_files
from tests.activation.shells import EVERYWHERE, SYSTEM_PATH, Session
from tests.support.tools import missing, require

FILTERS = r"""
for thing in "A,-O2 ${A:-}" "B,it's ]\$(a) \\ @ *"; do
  value=$(echo "${thing}" | sed "s,^[^\,]*\,\(.*\),\1,")
  value=$(echo "$value" | tr 'a-z' 'A-Z')
  export "${thing%%,*}=$value"
done
"""
HOOKS = [
    "export A=1 B='$x \"y\"' # comment",
    'top="$CONDA_PREFIX/share"\nexport A=$top/a B="${B:-$top}"',
    'if [ -n "${A:-}" ]; then\n  export B="$A"\nfi\nexport A=new',
    'if [[ -z "$A" ]]; then export A=new; fi',
    'if [ -d "$CONDA_PREFIX/bin" ]; then export A=yes; else export A=no; fi',
    'if test ! -f "$CONDA_PREFIX/x"; then export B=${A}/b; fi',
    'export A="/x${A:+:$A}"; export B="${B:+$B:}/y"',
    "export A=~/a\nexport B=$A/b",
    'export A="${A:-' + "$DATA_ROOT/" * 10 + '${B:-z}}"',
    "export A=$(uname -n)",
    "export A=`uname -s` B=$HOSTNAME",
    "export A=1 B=$A",
    'if [ "$A" = mine ]; then export B=yes; fi',
    "if [ -d /proc ]; then export A=yes; fi",
    'if [ -z "$A" ]; then export A=1; export B=2; fi',
    'if [ -z "${A+x}" ]; then export A=1; fi',
    'export A="${A}${A:+ }file:///x"',
    'export A="file:///x:$A"',
    "export A=${A#m} B=${B:-'x'}",
    "old=$A; export A=1; export B=$old",
    "unset A",
    "A=changed",
    "set_it() { export B=$1; }; set_it $A",
    '[ -n "$A" ] && export B=1',
    FILTERS,
    'x=a\n[ -n "$A" ] &&\n  x=$(echo "$x" | tr a b)\nexport B=$x',
    'x=a\nB=$(cat <<"END"\nx=$(echo "$x" | tr a b)\nEND\n)\nexport B',
    'x=a\nx=$(echo "$x" | sed "s/a/$A/")\nexport B=$x',
    'x=a\nx=$(echo "$x" | tr a b)\nexport B=$(dirname "${BASH_SOURCE[0]}")/$x',
]


@pytest.mark.parametrize("hook", HOOKS)
def test_a_hook_does_what_it_does_in_bash(hook, tmp_path):
    prefix = make_prefix(tmp_path / "env", {HOOK: hook})
    for mine in ({}, {"A": "mine"}, {"A": "", "B": "b"}):
        (ours,) = Session("dash", tmp_path).activate(prefix).look().run(**mine).looks
        plain = Session("bash", tmp_path).do(f"set +eu; . {prefix / HOOK}").look()
        (theirs,) = plain.run(**mine, CONDA_PREFIX=prefix).looks
        assert [ours.get(name) for name in "AB"] == [theirs.get(name) for name in "AB"], mine


@pytest.mark.parametrize("kind", EVERYWHERE)
def test_a_hook_that_reads_the_node_runs_at_each_activation(kind, tmp_path):
    hook = f"""
        export NODE=$(cat {tmp_path}/node) CATALOGS="${{CATALOGS}} file:///own" OMP_NUM_THREADS=16
        export CFLAGS="-first $CFLAGS -last" LD_LIBRARY_PATH=$CONDA_PREFIX/x:$LD_LIBRARY_PATH:/z
        unset UNWANTED
    """
    (tmp_path / "node").write_text("login")
    prefix = make_prefix(tmp_path / "env", {HOOK: hook})
    (tmp_path / "node").write_text("gpu7")
    mine = {"NODE": "?", "CATALOGS": "file:///mine", "OMP_NUM_THREADS": "4", "CFLAGS": "-O2"}
    mine |= {"LD_LIBRARY_PATH": "/lib", "UNWANTED": "1"}
    session = Session(kind, tmp_path).look().activate(prefix).look().deactivate(prefix).look()
    before, during, after = session.run(**mine).looks
    expected = ["gpu7", "file:///mine file:///own", "4", "-first -O2 -last", f"{prefix}/x:/lib:/z"]
    assert [during.get(name) for name in mine] == [*expected, None]
    assert after == before
    assert search_path(Prefix(prefix), "LD_LIBRARY_PATH") == [f"{prefix}/x", "/z"]


@pytest.mark.parametrize("where", ["installed", "beside a lock"])
def test_hooks_see_declared_variables_and_the_recipes_win(where, tmp_path):
    hook = "export B=$A/b C=$R/c R=hook"
    files = {HOOK: hook, "etc/conda/env_vars.d/a.json": json.dumps({"A": '/da"ta'})}
    env = {"R": "/recipe", "AFTER": "${B}!"}
    scripts = prefix = make_prefix(tmp_path / "env", files, env=env)
    if where == "beside a lock":
        scripts = make_lock_directory(tmp_path / "lock", env=env)
    (during,) = Session("bash", tmp_path).activate(scripts).look().run(CONDA_PREFIX=prefix).looks
    expected = ['/da"ta/b', "/recipe/c", "/recipe", '/da"ta/b!']
    assert [during[name] for name in ("B", "C", "R", "AFTER")] == expected


def test_a_hook_that_configures_its_prefix_does_so_only_at_create(tmp_path):
    hook = 'sh -c "echo x >> $CONDA_PREFIX/conf" 2>/dev/null || true\nexport SEEN="$MINE"'
    prefix = make_prefix(tmp_path / "env", {HOOK: hook})
    written = (prefix / "conf").read_text()
    (during,) = Session("bash", tmp_path).activate(prefix).look().run(MINE="mine").looks
    assert (during["SEEN"], (prefix / "conf").read_text()) == ("mine", written)


def test_a_hook_cannot_write_into_the_prefix_for_its_owner_either(tmp_path):
    if subprocess.run([require("unshare"), "-rm", "true"]).returncode:
        missing("user namespaces")
    hook = """
        if [ -n "$MINE" ]; then
            ln -s "$MINE" "$CONDA_PREFIX/link"; mkdir -p "$MINE"
            { echo changed > "$CONDA_PREFIX/conf"; } 2>/dev/null
            export SEEN=$MINE
        fi
    """
    prefix = make_prefix(tmp_path / "env", {HOOK: hook, "conf": "as published"})
    session = Session("bash", tmp_path).activate(prefix).look()
    (during,) = session.run(MINE=tmp_path / "mine").looks
    assert during["SEEN"] == str(tmp_path / "mine") and (tmp_path / "mine").is_dir()
    assert (prefix / "conf").read_text() == "as published"
    assert not (prefix / "link").is_symlink()


@pytest.mark.parametrize("kind", ["dash", "lmod-bash"])
def test_what_a_later_post_link_script_makes_is_found(kind, tmp_path):
    prefix = make_prefix(tmp_path / "env", record={"foreign": True})
    write_files(prefix, {"bin/nvcc": "", HOOK: "export SEEN=1"})
    (during,) = Session(kind, tmp_path).activate(prefix).look().run().looks
    assert (during["CUDA_HOME"], during["SEEN"]) == (str(prefix), "1")


def test_scripts_beside_a_lock_outlast_new_versions_and_still_keep_caches_apart(tmp_path):
    one, two = (make_lock(conda=[f"python=3.11.{n}", f"alpha={n}"], pip=[f"b={n}"]) for n in (1, 2))
    assert lock_scripts(one) == lock_scripts(two)
    lock, caches = make_lock_directory(tmp_path / "lock"), set()
    for version in "12":
        prefix = write_files(tmp_path / "env", {f"conda-meta/alpha-{version}-0.json": ""})
        (during,) = Session("dash", tmp_path).activate(lock).look().run(CONDA_PREFIX=prefix).looks
        caches.add(during["TORCH_EXTENSIONS_DIR"])
        assert during["PATH"] == f"{prefix}/bin:{SYSTEM_PATH}"
    assert len(caches) == 2
