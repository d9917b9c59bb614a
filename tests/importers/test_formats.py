import json
import sys

import pytest
import yaml

from envbuild.errors import BadInput

TABLE = """\
# packages in environment at /home/ann/envs/lab:
#
# Name      Version   Build     Channel
python      3.8.5     h1_0
alpha       1.0       py38_0    conda-forge
beta        2.0       pypi_0    pypi
mine        0.1       dev_0     <develop>
"""
MAMBA_TABLE = """\
List of packages in environment: "/home/ann/envs/lab"

  Name    Version  Build   Channel
────────────────────────────────────
  python  3.8.5    h1_0    pkgs/main
  alpha   1.0      py38_0  conda-forge
  beta    2.0      pypi_0  pypi
"""
ROWS = [
    ("python", "3.8.5", "h1_0", "pkgs/main"),
    ("alpha", "1.0", "py38_0", "conda-forge"),
    ("beta", "2.0", "pypi_0", "pypi"),
]
COLUMNS = ("name", "version", "build_string", "channel")
JSON_LIST = json.dumps([dict(zip(COLUMNS, row, strict=True)) for row in ROWS], indent=2)


@pytest.mark.parametrize("text", [TABLE, MAMBA_TABLE, TABLE.split("Channel\n")[1], JSON_LIST])
def test_conda_list(bring, text):
    result = bring(text.encode("utf-16"), "list.txt")
    assert result.imported.format.startswith("conda list")
    assert result.specs == ["python=3.8.5=h1_0", "alpha=1.0=py38_0"]
    assert (result.pip, result.recipe.python) == (["beta==2.0"], ("3.8",))
    assert result.recipe.channels == ("conda-forge", "defaults")


def test_colours_saved_with_a_listing_are_ignored(bring):
    coloured = MAMBA_TABLE.replace("alpha", "\x1b[1;32malpha\x1b[0m")
    assert bring(coloured, "list.txt").text == bring(MAMBA_TABLE, "list.txt").text


def test_a_stray_line_in_a_table_is_refused_by_its_number(bring):
    with pytest.raises(BadInput, match=r"list\.txt:8: this is not a row"):
        bring(TABLE + "(lab) $ exit\n", "list.txt")


def test_conda_list_export(bring):
    result = bring("# platform: linux-ppc64le\nalpha=1.0=py38_0\nbeta=2.0=pypi_0\n", "list.txt")
    assert result.imported.format == "conda list --export"
    assert (result.specs, result.pip) == (["alpha=1.0=py38_0"], ["beta==2.0"])
    assert (result.recipe.arch, result.recipe.channels) == (("ppc64le",), ("defaults",))


def test_requirements_and_pip_list(bring):
    result = bring("# ours\nalpha==1.0  # why\n\nbeta[x]>=2\n", "app/requirements.txt", name=None)
    assert (result.imported.recipe, result.imported.format) == ("app", "requirements.txt")
    assert result.pip == ["alpha==1.0", "beta[x]>=2"]
    listed = bring("Package Version\n------- -------\nalpha   1.0\nmine 0.1 /src\n", "list.txt")
    assert (listed.pip, listed.outcomes("mine")) == (["alpha==1.0"], ["dropped"])


def test_an_explicit_file(bring, sandbox):
    url = sandbox.server.url
    result = bring(
        f"@EXPLICIT\n{url}/defaults/linux-ppc64le/python-3.8.5-h1_0.conda#{'a' * 32}\n"
        f"{url}/osu/1.2.2/noarch/alpha-1.0-py_0.tar.bz2\n",
        "spec.txt",
    )
    assert result.specs == ["python=3.8.5=h1_0", "alpha=1.0=py_0"]
    assert (result.recipe.arch, result.recipe.channels) == (("ppc64le",), ("osu/1.2.2", "defaults"))


def locked(name, needs=(), *, platform="linux-64", version="1.10", **more):
    url = f"https://example.org/c/{platform}/{name}-{version}-0.conda"
    entry = {"name": name, "version": version, "manager": "conda", "platform": platform, "url": url}
    return entry | {"dependencies": dict.fromkeys(needs, "*"), "hash": {}} | more


def test_a_lock_gives_the_packages_that_nothing_else_needs(bring):
    archive = "https://example.org/direct-1.10.tar.gz"
    both = [
        entry
        for platform in ("linux-64", "linux-ppc64le")
        for entry in (
            locked("top", ["middle"], platform=platform),
            locked("middle", ["python"], platform=platform),
            locked("python", platform=platform, version="3.10.4"),
            locked("egg", ["hen"], platform=platform),
            locked("hen", ["egg"], platform=platform),
            locked("wheel", platform=platform, manager="pip", url="https://example.org/w.whl"),
            locked(
                "direct", platform=platform, manager="pip", url=archive, source={"url": archive}
            ),
        )
    ]
    channels = [{"url": "${ENVBUILD_CHANNEL_OSU_1_9_1}"}, {"url": "conda-forge"}]
    document = {
        "metadata": {"platforms": ["linux-64", "linux-ppc64le", "win-64"], "channels": channels},
        "package": [*both, locked("mkl"), locked("linter", category="dev")],
    }
    result = bring(yaml.safe_dump(document), "conda-lock.yml")
    assert result.document["dependencies"] == [
        "egg==1.10",
        {"spec": "mkl==1.10", "when": {"arch": "x86_64"}},
        "python==3.10.4",
        "top==1.10",
    ]
    assert result.pip == ["wheel==1.10", f"direct @ {archive}"]
    assert result.recipe.channels == ("osu/1.9.1", "conda-forge")
    assert "came from https://example.org:" in result.said("wheel")
    assert "hen, middle" in result.said("2 conda packages")
    assert "linter" in result.said("category dev")


PEP_621 = """\
[project]
name = "My Tool"
requires-python = ">=3.9"
dependencies = [
  "torch>=2,<3",
  "alpha[fast]~=1.4",
  "beta==1.*; platform_machine == 'ppc64le'",
  "gamma; sys_platform == 'win32'",
  "delta @ git+https://example.org/delta.git@v1",
  "old; python_version < '3.11'",
]
optional-dependencies = {docs = ["sphinx"]}
"""


def test_pyproject(bring):
    result = bring(PEP_621.encode("utf-8-sig"), "pyproject.toml", name=None)
    assert result.imported.recipe == "My-Tool"
    assert result.document["dependencies"] == [
        "python >=3.9",
        "pytorch <3,>=2",
        {"spec": "beta 1.*", "when": {"arch": "ppc64le"}},
    ]
    assert result.pip == [
        "alpha[fast]~=1.4",
        "delta @ git+https://example.org/delta.git@v1",
        "old ; python_version < '3.11'",
    ]
    assert result.outcomes("gamma") == result.outcomes("sphinx") == ["dropped"]


def test_an_optional_dependency_is_reported_under_its_own_extras(bring):
    extras = '{test = ["Py_Test>=6", "zarr"], docs = ["zarr"]}'
    result = bring(PEP_621.replace('{docs = ["sphinx"]}', extras), "pyproject.toml")
    assert result.said("py-test") == "dropped: it is optional (test)"
    assert result.said("zarr") == "dropped: it is optional (test, docs)"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("```toml\n[workspace]\n```\n", "code fence"),
        ('[workspace]\nname =\u00a0"demo"\n', "non-breaking space"),
        ('[workspace]\n\u00a0name = "demo"\n', "non-breaking space"),
    ],
)
def test_what_pasting_left_in_toml_is_named(bring, text, cause):
    with pytest.raises(BadInput, match="not valid TOML") as refusal:
        bring(text, "pixi.toml")
    assert cause in refusal.value.hint


def test_pyproject_of_poetry(bring):
    text = """\
        [tool.poetry.dependencies]
        python = "3.10.*"
        alpha = "^1.2"
        beta = {version = "2.0", source = "pypi"}
        [tool.conda-lock]
        channels = ["nvidia", "nodefaults"]
        platforms = ["linux-ppc64le"]
        """
    result = bring(text, "pyproject.toml")
    assert (result.specs, result.pip) == (["alpha >=1.2.0,<2.0.0"], ["beta==2.0"])
    assert (result.recipe.python, result.recipe.channels) == (("3.10",), ("nvidia",))


META = """\
{% set name = "tool" %}
package:
  name: {{ name }}
  version: {{ environ.get("TAG") }}
source:
  url: a  # [win]
  url: b  # [unix]
requirements:
  build:
    - {{ compiler('c') }}
    - cmake
  host:
    - python 3.10
    - numpy {{ numpy }}
  run:
    - {{ pin_compatible('numpy', max_pin='x') }}
    - alpha >=2  # [not win]
    - mkl  # [x86_64]
    - pywin32  # [win]
"""


def test_meta_yaml(bring):
    result = bring(META, "meta.yaml", name=None)
    assert (result.imported.recipe, result.recipe.python) == ("tool", ("3.10",))
    assert result.document["dependencies"] == [
        "numpy",
        "alpha >=2",
        {"spec": "mkl", "when": {"arch": "x86_64"}},
    ]
    for subject in ("cmake", "pywin32", "compiler", "{{ numpy }}"):
        assert result.said(subject).startswith("dropped")


def test_a_template_cannot_reach_into_python(bring):
    text = META.replace("{{ name }}", "tool{{ name.__class__.__name__ }}")
    assert bring(text, "meta.yaml", name=None).imported.recipe == "tool"


@pytest.mark.parametrize(("text", "file"), [(PEP_621, "pyproject.toml"), (META, "meta.yaml")])
def test_without_the_extra_the_error_says_how_to_get_it(bring, monkeypatch, text, file):
    for module in ("pyproject_toml", "meta_yaml"):
        monkeypatch.setitem(sys.modules, f"conda_lock.src_parser.{module}", None)
    with pytest.raises(BadInput, match="needs envbuild's conda-lock extra") as refusal:
        bring(text, file)
    assert "envbuild[conda-lock]" in refusal.value.hint


@pytest.mark.parametrize(
    ("text", "file", "cause"),
    [
        ("packages:\n{% if a %}\n  - feedstock : x\n{% endif %}\n", "a.yml", "Open-CE builder"),
        ("python:\n  - 3.10\nnumpy:\n  - 1.2  # [a]\n", "a.yml", "conda-build variant file"),
        ("opence: 1.2.2\ndependencies: [a]\n", "a.yml", "already an envbuild recipe"),
        ("spack:\n  specs: [a]\n", "spack.yaml", "a Spack environment"),
        ("[workspace]\nname = 'a'\n[dependencies]\n", "pixi.toml", "lists no package"),
        ("[[package]]\nname = 'a'\n", "poetry.lock", "Poetry"),
        ("FROM debian\nRUN true\n", "Dockerfile", "a container definition"),
        ("dependancies: [a]\n", "a.yml", "no 'dependencies' key"),
        ("Dear all,\nplease install some things.\n", "a.txt", "does not know"),
        ("a,b\n1,2\n", "a.csv", "does not know"),
        ("```yaml\ndependencies: [a]\n```\n", "a.yml", ":1: the line is a Markdown code fence"),
        ("dependencies: [a]\nname:\u00a0b\n", "a.yml", ":2: a non-breaking space follows the key"),
        ("# nothing\n", "a.txt", "it is empty"),
        ("dependencies: []\n", "a.yml", "lists no package"),
        ("-e .\n", "requirements.txt", "the directory"),
        ("a==1\n<<<<<<< HEAD\nb==1\n=======\nb==2\n>>>>>>> x\n", "a.txt", ":2: .* merge conflict"),
        ("[project]\ndependencies = ['a; platform_machine ~= \"x86\"']\n", "a.toml", "no meaning"),
        ("[project]\ndependencies = ['a; os_name ~= \"posix\"']\n", "a.toml", "no meaning"),
        ("[project\n", "pyproject.toml", "not valid TOML"),
        ("project.dependencies = ['a b c']\n", "pyproject.toml", "conda-lock cannot read it"),
        ("project.name = 1\n", "pyproject.toml", "project.name must be a string"),
        ("package: {{ a b }}\nrequirements:\n", "meta.yaml", "cannot fill in its template"),
        (b"\x1f\x8b\x08\x00\x00", "a.tar.gz", "not a text file"),
    ],
)
def test_a_file_of_another_kind_is_refused_by_name(bring, site, text, file, cause):
    with pytest.raises(BadInput, match=cause):
        bring(text, file)
    assert not (site.files.directory / "recipes").exists()


def test_poetrys_conditions_are_kept(bring):
    text = """
        [tool.poetry.dependencies]
        pywin32 = {version = "^306", platform = "win32"}
        uvloop = {version = "*", platform = "linux"}
        Tomli = {version = ">=2", python = "<3.11"}
    """
    result = bring(text, "pyproject.toml")
    assert result.outcomes("pywin32") == ["dropped"]
    assert (result.specs, result.pip) == (["uvloop"], ['tomli>=2 ; python_version < "3.11"'])


def test_what_conda_would_read_otherwise_is_reported(bring):
    result = bring("dependencies: ['nbconvert[execute]!=6.0.0', python==3.11]")
    assert result.specs == ["nbconvert!=6.0.0"]
    assert "conda ignores [execute]" in result.said("nbconvert")
    assert "loosened" in result.said("python")
    assert "loosened" not in bring("dependencies: [python=3.11, a]").said("python")


def test_no_form_of_secret_reaches_the_recipe_or_the_report(bring):
    text = "channels: ['{}']\ndependencies: [a]\n".format
    for url in ("http://127.0.0.1/t/S3CRET", "http://me:S3CRET#1@127.0.0.1/main"):
        result = bring(text(url), "a.yml")
        assert "S3CRET" not in result.text + result.said("")
    with pytest.raises(BadInput, match="its password"):
        bring(text("http://me:a@S3CRET/x@127.0.0.1/main"))


def test_each_of_poetrys_listed_constraints_keeps_its_condition(bring):
    text = """
        [tool.poetry.dependencies]
        a = [{version = "1.0", platform = "linux"}, {version = "2.0", platform = "darwin"}]
        b = [{version = "1.0", python = "<3.9"}, {version = "2.0", python = ">=3.9"}]
        c = {version = "*", markers = "platform_machine == 's390x'"}
    """
    result = bring(text, "pyproject.toml")
    assert result.specs == ["a ==1.0"]
    assert result.pip == ['b==1.0 ; python_version < "3.9"', 'b==2.0 ; python_version >= "3.9"']
    assert result.outcomes("a") == result.outcomes("c") == ["dropped"]


def test_a_selector_may_be_followed_by_words(bring):
    assert bring("dependencies:\n- a\n- b  # [win] only there\n").specs == ["a"]


def test_signs_that_only_conda_reads_are_imported(bring):
    result = bring("dependencies: ['python=>3.9', 'a===1.2']\n")
    assert (result.specs, result.recipe.python) == (["python=>3.9", "a===1.2"], ())
