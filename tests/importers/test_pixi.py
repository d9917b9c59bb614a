import pytest

from envbuild.errors import BadInput

MANIFEST = """
    [workspace]
    name = "vision"
    channels = ["conda-forge", {channel = "main", priority = 1}]
    platforms = ["linux-64", "linux-ppc64le", "osx-arm64"]

    [dependencies]
    python = "3.11.*"
    numpy = ">=1.26,<2"
    blas = {version = "*", build = "openblas", channel = "main"}

    [target.linux-ppc64le.dependencies]
    numpy = "1.24.*"

    [target.win-64.dependencies]
    pywin32 = "*"

    [pypi-dependencies]
    einops = "*"
    rich = {version = ">=13", extras = ["jupyter"]}
    vision = {path = ".", editable = true}

    [activation.env]
    DATA = "$HOME/data"

    [feature.gpu.system-requirements]
    cuda = "12.2"

    [feature.gpu.dependencies]
    cupy = "*"

    [feature.test.dependencies]
    pytest = "*"

    [environments]
    default = {features = ["gpu"], solve-group = "all"}
    test = ["test"]

    [tasks]
    train = "python train.py"
"""


def test_the_default_environment_becomes_the_recipe(bring):
    result = bring(MANIFEST, "pixi.toml")
    recipe = result.recipe
    assert (recipe.python, recipe.cuda) == (("3.11",), ("12.2",))
    assert (recipe.arch, recipe.channels) == (("x86_64", "ppc64le"), ("main", "conda-forge"))
    assert {d.spec.text: d.when.get("arch") for d in recipe.dependencies} == {
        "cupy": None,
        "numpy >=1.26,<2": ("x86_64", "aarch64"),
        "numpy 1.24.*": ("ppc64le",),
        "main::blas * openblas": None,
    }
    assert result.pip == ["einops", "rich[jupyter]>=13"]
    assert recipe.activation.env == (("DATA", "${HOME}/data"),)
    for subject in ("environment test", "tasks", "target.win-64", "."):
        assert result.outcomes(subject) == ["dropped"]


def test_a_pyproject_for_pixi_takes_its_own_dependencies_from_pypi(bring):
    text = """
        [project]
        requires-python = ">=3.10"
        dependencies = ["einops>=0.7"]
        [tool.pixi.project]
        channels = ["conda-forge"]
        platforms = ["linux-64"]
        [tool.pixi.dependencies]
        zlib = "*"
    """
    result = bring(text, "pyproject.toml")
    assert (result.specs, result.pip) == (["python >=3.10", "zlib"], ["einops>=0.7"])


@pytest.mark.parametrize(
    "text", ["dependencies = 3", "[dependencies]\na = 1", "[workspace]\nchannels = 'a'"]
)
def test_a_value_of_the_wrong_kind_is_named(bring, text):
    with pytest.raises(BadInput, match="must be a"):
        bring(text, "pixi.toml")


def test_an_entrys_conditions_are_kept_or_reported(bring):
    text = """
        [dependencies]
        a = {version = ">=1", build-number = ">=2", extras = ["x", "y"], when = "python>=3.9"}
        b = {version = "*", license = "MIT"}
        [pypi-dependencies]
        c = {version = "*", env-markers = "sys_platform == 'win32'"}
    """
    result = bring(text, "pixi.toml")
    assert 'a >=1[build_number=">=2", extras=[x,y], when="python>=3.9"]' in result.specs
    assert result.outcomes("b.license") == ["dropped"]
    assert result.pip == ["c ; sys_platform == 'win32'"]
