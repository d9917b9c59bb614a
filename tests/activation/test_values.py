"""Users' text stays text in every rendering."""

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from tests.activation.prefixes import HOOK, make_lock_directory, make_prefix, write_files
from tests.activation.shells import RENDERINGS, SHELLS, SYSTEM_PATH, Session

pytestmark = pytest.mark.thorough

HOSTILE = [
    "$(touch ran) `touch ran` [exec touch ran]",
    "it's \"quoted\" \\ \\\\ \\' \\n",
    "]] ]==] } { ; & | > ran # %s",
    "!! !1 ~ * ? {a,b} $A $0 ${} $",
    "  two\nlines\n\nend\nendif\n",
    "\ttab é 漢",
    "-n",
    "(",
    "=",
    "a:b::",
    "\\",
    "-e\\\n",
]
NO_SHRINKING = (Phase.explicit, Phase.generate)
_PIECES = [*"'\"\\$`!(){}[]*?~#&;|<>%=:/-@ \t\né漢aZ0", "$(", "]]", "\\n", "end"]
TEXTS = st.lists(st.sampled_from(_PIECES), min_size=1, max_size=12).map("".join)
TEXTS = TEXTS.filter(lambda text: "${" not in text)


def as_delivered(kind, text):
    """Module systems cannot carry a newline."""
    return text if kind in SHELLS else text.replace("\n", " ")


@pytest.mark.parametrize("kind", RENDERINGS)
@settings(max_examples=8, phases=NO_SHRINKING)
@given(texts=st.lists(TEXTS, min_size=12, max_size=12))
@example(texts=HOSTILE)
def test_any_text_arrives_as_it_is_and_is_restored(kind, texts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("values")
    if kind == "tcl-bash":  # Modules leaves it to the shell.
        texts = [text.replace("~", "-") for text in texts]
    wanted = {f"V{index}": text for index, text in enumerate(texts)}
    texts = [as_delivered(kind, text) for text in texts]
    earlier = dict(zip(wanted, reversed(texts), strict=True))
    if kind == "lmod-bash":  # Its pushenv garbles an earlier value that is not ASCII.
        earlier = {name: text for name, text in earlier.items() if text.isascii()}
    env = wanted | {f"COPY_{name}": f"<${{{name}}}>" for name in wanted}
    prefix = make_prefix(folder / "env", env=env, description=texts[0])
    session = Session(kind, folder).look().activate(prefix).look().deactivate(prefix).look()
    before, during, after = session.run(**earlier).looks
    assert [during[name] for name in wanted] == texts
    assert [during[f"COPY_{name}"] for name in wanted] == [f"<{text}>" for text in texts]
    assert after == before
    assert not (folder / "ran").exists()


@pytest.mark.parametrize("kind", SHELLS)
@settings(max_examples=5, phases=NO_SHRINKING)
@given(texts=st.lists(TEXTS, min_size=12, max_size=12))
@example(texts=HOSTILE)
def test_any_entry_is_added_to_a_list_and_taken_out(kind, texts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("entries")
    entries = {f"L{index}": text.replace(":", ";") for index, text in enumerate(texts)}
    earlier = {name: f"{entry}x:x{entry}" for name, entry in entries.items()}
    prefix = make_prefix(folder / "env", env={n: f"{e}:${{{n}}}" for n, e in entries.items()})
    session = Session(kind, folder).activate(prefix).look()
    for name in entries:
        if kind == "tcsh":  # Only :q lets a newline through.
            session.do(f"setenv {name} /mine:${name}:q")
        else:
            session.export(name, f"/mine:${name}")
    during, after = session.deactivate(prefix).look().run(**earlier).looks
    for name, entry in entries.items():
        assert during[name] == f"{entry}:{earlier[name]}"
        assert after[name] == f"/mine:{earlier[name]}"


@pytest.mark.parametrize("kind", RENDERINGS)
def test_text_from_a_hook_survives_capture_at_activation(kind, tmp_path):
    wanted = {f"V{index}": text for index, text in enumerate(HOSTILE)}
    hook = "".join(
        "export {}='{}'\n".format(name, text.replace("'", "'\\''")) for name, text in wanted.items()
    )
    for foreign in (False, True):
        prefix = make_prefix(tmp_path / f"env{foreign}", {HOOK: hook}, record={"foreign": foreign})
        (during,) = Session(kind, tmp_path).activate(prefix).look().run().looks
        assert [during[name] for name in wanted] == [as_delivered(kind, t) for t in HOSTILE]


@pytest.mark.parametrize("kind", SHELLS)
def test_a_prefix_with_an_awkward_name(kind, tmp_path):
    prefix = write_files(tmp_path / "a b'[c]$(d)*!", {HOOK: "export SEEN=$CONDA_PREFIX"})
    write_files(prefix, {"lib/libaio.so": ""})
    lock = make_lock_directory(tmp_path / "lock")
    session = Session(kind, tmp_path).activate(lock).look()
    (during,) = session.run(ENVBUILD_PREFIX=prefix).looks
    assert during["SEEN"] == str(prefix)
    assert during["PATH"] == f"{prefix}/bin:{SYSTEM_PATH}"
    assert during["CPATH"] == f"{prefix}/include"


@pytest.mark.parametrize("kind", RENDERINGS)
def test_references_expand_at_activation(kind, tmp_path):
    env = {
        "DATA": "${SCRATCH}/data${UNSET:-}",
        "PATH": "${DATA}/bin:/first:${PATH}:/last",
        "PYTHONPATH": "${UNSET:-}:/lib:${PYTHONPATH}",
    }
    prefix = make_prefix(tmp_path / "env", env=env)
    session = Session(kind, tmp_path).look().activate(prefix).look().deactivate(prefix).look()
    before, during, after = session.run(SCRATCH="/s p").looks
    assert during["PATH"] == f"/s p/data/bin:/first:{prefix}/bin:{SYSTEM_PATH}:/last"
    assert during["PYTHONPATH"] == "/lib"
    assert after == before


@pytest.mark.parametrize("kind", RENDERINGS)
def test_a_value_that_lacks_a_variable_is_not_set(kind, tmp_path):
    env = {"OUT": "${SCRATCH}/out", "PYTHONPATH": "${SCRATCH}/py:/lib:${PYTHONPATH}"}
    prefix = make_prefix(tmp_path / "env", env=env | {"CFLAGS": "-g ${CFLAGS}"})
    outcome = Session(kind, tmp_path).activate(prefix).look().run(quiet=False)
    (during,) = outcome.looks
    assert (during.get("OUT"), during["PYTHONPATH"]) == (None, "/lib")
    assert during["CFLAGS"].split() == ["-g"]
    assert outcome.stderr.splitlines() == [
        "envbuild: SCRATCH is not set, so the stack does not set OUT",
        "envbuild: SCRATCH is not set, so the stack leaves an entry out of PYTHONPATH",
    ]
