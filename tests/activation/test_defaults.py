"""The user's value wins over a default, and a recipe can ask for one."""

import pytest
import yaml

from envbuild.activation.steps import expand
from envbuild.activation.values import parse
from tests.activation.prefixes import HOOK, make_prefix
from tests.activation.shells import RENDERINGS, Session
from tests.support.tools import REPOSITORY

ENV = {
    "OUT": "${OUT:-/x:y $(touch ran)}",
    "LOGS": "${LOG_ROOT:-${SCRATCH:-/tmp}/${USER}}/logs",
    "DATA": "${DATA:?where 'the' data lies}",
    "READY": "${DATA:?}/ready",
    "TRITON_CACHE_DIR": "${TRITON_CACHE_DIR:-/triton}",
    "THREADS": "${THREADS:-2}",
}


def round_trip(kind, prefix, **variables):
    session = Session(kind, prefix.parent).look().activate(prefix).look().deactivate(prefix).look()
    outcome = session.run(quiet=False, **variables)
    before, during, after = outcome.looks
    assert (outcome.status, after) == (0, before)
    return during, outcome.stderr


@pytest.mark.parametrize("kind", RENDERINGS)
def test_defaults_and_requests(kind, tmp_path):
    prefix = make_prefix(tmp_path / "env", {HOOK: "export THREADS=16"}, env=ENV)
    during, said = round_trip(kind, prefix)
    expected = ["/x:y $(touch ran)", f"/tmp/{during['USER']}/logs", None, None, "/triton", "2"]
    assert [during.get(name) for name in ENV] == expected
    assert said == "envbuild: DATA is not set: where 'the' data lies\n"
    mine = {"OUT": "/o", "SCRATCH": "/s", "DATA": "/d", "TRITON_CACHE_DIR": "/t", "THREADS": "8"}
    during, said = round_trip(kind, prefix, **mine)
    logs = f"/s/{during['USER']}/logs"  # fish sets USER by itself.
    assert [during[name] for name in ENV] == ["/o", logs, "/d", "/d/ready", "/t", "8"]
    assert said == ""


@pytest.mark.parametrize(
    "text", ["${A:-x", "${A-x}", "${A:=x}", "${A:+x}", "${#A}", "$A", "${1:-x}", "}", "${A:?x"]
)
def test_nothing_else_is_evaluated(text):
    assert expand(parse(text).value, lambda name: "set") == text


@pytest.mark.parametrize("kind", RENDERINGS)
def test_the_users_caches_win(kind, tmp_path):
    prefix = make_prefix(tmp_path / "env")
    during, _ = round_trip(kind, prefix, TRITON_CACHE_DIR="/mine", XDG_CACHE_HOME="/scratch/c")
    assert during["TRITON_CACHE_DIR"] == "/mine"
    assert during["TORCH_EXTENSIONS_DIR"].startswith("/scratch/c/envbuild-jit/")


def test_intel_bert_keeps_its_data_out_of_the_home_directory(tmp_path):
    recipe = yaml.safe_load((REPOSITORY / "recipes/intel-bert.yaml").read_text())
    prefix = make_prefix(tmp_path / "env", env=recipe["activation"]["env"])
    during, said = round_trip("bash", prefix)
    assert "DATASET_DIR is not set" in said
    assert not {"DATASET_DIR", "PROCESSED_DATASET_DIR", "OUTPUT_DIR"} & during.keys()
    during, said = round_trip("bash", prefix, DATASET_DIR="/scratch/bert", OUTPUT_DIR="/out")
    assert (during["DATASET_DIR"], during["OUTPUT_DIR"], said) == ("/scratch/bert", "/out", "")
    assert during["PROCESSED_DATASET_DIR"].startswith("/scratch/bert/")
