import codecs
import tempfile
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from envbuild.config.selection import Selection, select
from envbuild.config.workspace import WorkspaceFiles
from envbuild.errors import BadInput
from envbuild.knowledge import opence
from envbuild.util import nodes


def load(folder, text, **others):
    (folder / "recipes").mkdir(exist_ok=True)
    for name, content in (others | {"demo": text}).items():
        data = content.encode() if isinstance(content, str) else content
        (folder / "recipes" / f"{name}.yaml").write_bytes(data)
    return WorkspaceFiles(directory=folder).recipes.load("demo")


PLAIN = "python: 3.10\ncuda: [11.10, 12.0, None]\ndependencies: numpy  >=1.19\n"


@pytest.mark.parametrize(
    "data",
    [
        PLAIN.encode(),
        codecs.BOM_UTF8 + PLAIN.encode(),
        PLAIN.encode("utf-16"),
        PLAIN.encode("utf-16-be"),
        PLAIN.replace("\n", "\r\n").encode("utf-16"),
        ("# caf\xe9\n" + PLAIN).encode("cp1252"),
    ],
)
def test_encodings_and_unquoted_versions_are_ordinary(tmp_path, data):
    recipe = load(tmp_path, data)
    assert recipe.python == ("3.10",)
    assert recipe.cuda == ("11.10", "12.0", "none")
    assert [dependency.spec.text for dependency in recipe.dependencies] == ["numpy >=1.19"]


BOMB = "a: &a [x, x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join([f'*{old}'] * 10)}]\n"
    for old, new in zip("abcd", "bcde", strict=True)
)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("python: 3.9\ndependecies: [a]\n", 2, "did you mean 'dependencies'"),
        ("activation:\n  libaoi: true\n", 2, "did you mean 'libaio'"),
        ("python: 3.9\npython: 3.8\n", 2, "repeated"),
        ("dependencies:\n\t- a\n", 2, "tab"),
        ("dependencies:\n  - a\n  - '>=1'\n", 3, "not a conda spec"),
        ("dependencies:\n  - pip: [a]\n", 2, "top-level `pip:`"),
        ("pip:\n  - a=1\n", 2, "not a pip requirement"),
        ("pip:\n  - -e ./here\n", 2, "no hash and no commit"),
        ("pip:\n  - -r nowhere.txt\n", 2, "no file 'nowhere.txt'"),
        ("frameworks: [pytroch]\n", 1, "did you mean 'pytorch'"),
        ("arch: sparc\n", 1, "ppc64le"),
        ("python: three\n", 1, "not a version"),
        ("exclude_newer: soon\n", 1, "not a date"),
        ("exclude_newer: 0001-01-01T00:00+05:00\n", 1, "not a date"),
        ("pip:\n  - a; python_version ~= '3'\n", 2, "not a pip requirement"),
        ("pip:\n  - a @ https://example.invalid/a.zip?token=secret\n", 2, "password"),
        ("channels: ['https://me:secret/x@example.invalid/c']\n", 1, "%2F"),
        ("extends: ../../etc/passwd\n", 1, "cannot be the name"),
        ("channels: [osu/../..]\n", 1, "cannot be the name"),
        ("channels: ['https://me:secret@example.invalid/c']\n", 1, "password"),
        ("activation: {env: {'A;B': x}}\n", 1, "cannot be set"),
        ("checks: {imports: ['os; import this']}\n", 1, "name of a module"),
        ("checks: {waive: [{check: files}]}\n", 1, "reason"),
        ("\n", None, "it is empty"),
        ("format: 2\n", 1, "upgrade envbuild"),
        ("- a\n- b\n", 1, "expected 'key: value'"),
        ("python: 3.9\n---\npython: 3.8\n", 3, "second YAML document"),
        ("description: !!python/object:os.system x\n", 1, "tags"),
        ("dependencies: &a [*a]\n", 1, "anchor"),
        ("description: " + "[" * 5000, 1, "nest"),
        ("description: " + "[" * 40 + "]" * 40, 1, "nested deeper"),
        (BOMB, 4, "aliases expand"),
        ("#" * (2 << 20), None, "larger than"),
        ("\0\0\0\1", None, "not a text file"),
    ],
    ids=lambda value: str(value)[:30].replace("\0", ""),
)
def test_bad_input_names_its_place_and_cause(tmp_path, text, line, words):
    with pytest.raises(BadInput) as caught:
        load(tmp_path, text)
    error = caught.value
    assert error.place == (str(tmp_path / "recipes/demo.yaml"), line)
    assert words in f"{error.message} {error.hint}"
    assert "secret" not in error.message


def test_extends_adds_lists_and_replaces_the_rest(tmp_path):
    base = "python: 3.8\ndependencies: [a]\npip: [p]\nchecks: {imports: [os]}\nchannels: [defaults]"
    child = "extends: [left, right]\npython: 3.9\ndependencies: [b]\nchecks: {imports: [re]}"
    recipe = load(tmp_path, child, base=base, left="extends: base", right="extends: base")
    assert recipe.python == ("3.9",)
    assert recipe.channels == ("defaults",)
    assert [dependency.spec.text for dependency in recipe.dependencies] == ["a", "b"]
    assert recipe.checks.imports == ("os", "re")


@pytest.mark.parametrize(
    ("parent", "route"), [("other", "demo -> other -> demo"), ("demo", "demo -> demo")]
)
def test_an_extends_cycle_is_shown(tmp_path, parent, route):
    with pytest.raises(BadInput, match=route):
        load(tmp_path, f"extends: {parent}", other="extends: demo")


def test_every_bundled_recipe_and_target_loads(tmp_path):
    site = WorkspaceFiles(directory=tmp_path)
    recipes = {name: site.recipes.load(name) for name in site.recipes.names()}
    assert {f"opence-{version}" for version in opence.table()} <= recipes.keys()
    for recipe in recipes.values():
        assert recipe.description
        assert all(name in site.channels.entries for name in recipe.channels)
    (variant,) = select(site, recipes["opence-1.2.2"], Selection(arch="ppc64le"))
    assert variant.table_choices()[0] == ("3.8", "10.2")
    assert opence.find("1.9.1").cuda_choices == ("11.8", "11.2", "none")
    assert site.targets["power9-v100"].gpus == ("7.0",)


TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"))


@given(TEXT)
def test_quoted_text_is_read_back_by_any_reader(text):
    document = f"key: {nodes.quoted(text)}\n"
    assert yaml.safe_load(document) == {"key": text}
    assert nodes.parse(document, "file").mapping()["key"].text() == text


@given(st.dictionaries(st.from_regex("V[A-Z_]{0,5}", fullmatch=True), TEXT), st.booleans())
def test_variables_survive_parsing(variables, flow):
    env = {name: {"text": text} if {*"$~"} & {*text} else text for name, text in variables.items()}
    text = yaml.safe_dump({"activation": {"env": env}}, default_flow_style=flow)
    with tempfile.TemporaryDirectory() as folder:
        assert dict(load(Path(folder), text).activation.env) == variables


KEYS = "extends opence sources arch python cuda frameworks channels exclude_newer dependencies pip"
KEYS += " activation checks env oneapi components root waive spec when imports"
VALUES = st.recursive(
    st.none()
    | st.floats()
    | TEXT
    | st.sampled_from(["3.8", "none", "-r", "a @ ", "http://[", "0001-01-01T00:00+01:00"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=3)
    ),
)


@given(
    st.dictionaries(st.sampled_from(KEYS.split()), VALUES, max_size=2).map(yaml.safe_dump) | TEXT
)
def test_any_input_gives_a_recipe_or_a_placed_error(text):
    with tempfile.TemporaryDirectory() as folder:
        try:
            assert load(Path(folder), text).name == "demo"
        except BadInput as error:
            assert error.place.file.endswith("demo.yaml")
