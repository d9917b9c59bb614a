from dataclasses import replace

import pytest

from envbuild.operations.import_file import import_file
from tests.support.channel import Channel

POWER = "linux-ppc64le"
WMLCE = "https://public.dhe.ibm.com/ibmdl/export/pub/software/server/ibm-ai/conda/"
EXPORT = """\
channels: [pytorch, defaults]
dependencies:
  - ld_impl_linux-64=2.35=h7_9
  - python=3.8.5=h1_0
  - cudatoolkit=10.2.89=h2_1
  - pytorch::pytorch=1.7.1=py3.8_cuda10.2_0
  - torchvision=0.8.2=py38_cu102
  - mkl=2020.2=256
  - blas=1.0=mkl
  - gcc_linux-64=9.3=h3_0
  - same=1.0=h4_0
  - older=1.0=h5_0
  - absent=1.0=h6_0
  - needed=1.0=h7_0
  - intel-only  # [linux64]
  - pip:
    - tensorflow-gpu==2.4.1
    - numpy==1.19.5
    - nvidia-cublas-cu11==11.1
    - scatter==2.1+cu102
    - plain==3.0
"""


@pytest.fixture
def channels(sandbox):
    """Open-CE 1.2.2 and defaults, in miniature."""
    release, defaults = (Channel(sandbox.served / name) for name in ("osu/1.2.2", "defaults"))
    gpu = ["python 3.8.*", "cudatoolkit 10.2.*"]
    release.add("tensorflow", "2.4.2", [*gpu, "needed 2.*"], subdir=POWER)
    release.add("pytorch", "1.7.1", gpu, subdir=POWER)
    release.add("torchvision", "0.8.1", ["pytorch 1.7.1"], subdir=POWER)
    defaults.add_python("3.8.3", subdir=POWER)
    versions = {"cudatoolkit": "10.2.89", "gcc_linux-ppc64le": "9.3", "same": "1.0"}
    for name, version in (versions | {"older": "2.0", "needed": "2.0"}).items():
        defaults.add(name, version, subdir=POWER)
    defaults.add("absent")


def test_every_package_of_an_export_is_accounted_for(bring, channels):
    result = bring(EXPORT, port_to="ppc64le")
    assert result.document == {
        "opence": "1.2.2",
        "arch": "ppc64le",
        "python": "3.8",
        "cuda": "10.2",
        "frameworks": ["tensorflow", "pytorch"],
        "channels": ["defaults"],
        "dependencies": ["torchvision", "gcc_linux-ppc64le=9.3", "same=1.0", "older", "needed"],
        "pip": ["numpy", "scatter==2.1", "plain==3.0"],
    }
    entries = [line.strip(" -").partition("  #")[0] for line in EXPORT.splitlines()[2:]]
    outcomes = {entry: result.outcomes(entry) for entry in entries if entry != "pip:"}
    assert all(len(found) == 1 for found in outcomes.values()), outcomes

    def names(outcome):
        return {entry.partition("=")[0] for entry in outcomes if outcomes[entry] == [outcome]}

    assert names("kept") == {"same", "plain"}
    assert names("not available") == {"mkl", "blas", "absent", "nvidia-cublas-cu11"}


def test_a_ported_recipe_locks(bring, channels, sandbox):
    bring(EXPORT.partition("    - numpy")[0], port_to="ppc64le")
    sandbox.run("lock", "demo", "--arch", "ppc64le")
    assert sandbox.versions().items() >= {"tensorflow": "2.4.2", "older": "2.0"}.items()


def test_with_no_index_the_tables_decide_and_the_report_says_so(site, sandbox, channels):
    file = sandbox.write("environment.yml", EXPORT)
    imported = import_file(replace(site, offline=True), file, port_to="PPC64LE")
    recipe = site.files.recipes.load(imported.recipe)
    assert recipe.opence == "1.2.2"
    assert "absent=1.0" in [dependency.spec.text for dependency in recipe.dependencies]
    details = {note.subject: note.detail for note in imported.notes}
    assert "unchecked" in details["absent=1.0=h6_0"]
    assert "unchecked" in details["defaults"]
    assert "x86 only" in details["mkl=2020.2=256"]
    assert sandbox.server.requests == []


def test_a_channel_that_only_the_file_names_is_not_contacted(bring, channels, sandbox):
    channel = f"{sandbox.server.url}/foreign"
    result = bring(f"channels: [{channel}, defaults]\ndependencies: [absent]", port_to="ppc64le")
    assert "unchecked" in result.said("absent")
    assert not [request for request in sandbox.server.requests if "foreign" in request.path]


@pytest.mark.parametrize(
    ("specs", "release", "python", "cuda"),
    [
        ("tensorflow=2.6, pytorch=1.10, python=3.7, cudatoolkit=11.3", "1.4.1", "3.7", ["11.2"]),
        ("tensorflow-gpu=1.15, python=3.7", "1.0.0", "3.7", ["10.2"]),
        ("pytorch=1.8.0, cpuonly, python=3.6", "1.3.1", "3.7", ["none"]),
        ("pytorch=1.13, python=3.9, pytorch-cuda=11.7", "1.8.0", "3.9", ["11.4"]),
        ("pytorch>=2.4, horovod, python=3.12", "1.11.6", "3.11", ["12.2"]),
        ("tensorflow=2.8", "1.6.1", "3.9", ["11.0", "none"]),
    ],
)
def test_the_nearest_release_is_chosen(bring, specs, release, python, cuda):
    recipe = bring(f"dependencies: [{specs}]", port_to="ppc64le").recipe
    assert (recipe.opence, recipe.python[0], list(recipe.cuda)) == (release, python, cuda)


def test_among_equally_near_releases_a_published_one_wins(bring, sandbox):
    Channel(sandbox.served / "osu/1.9.1").add("pytorch", "2.0.1", subdir=POWER)
    result = bring("dependencies: [pytorch=2.0.1, cudatoolkit=11.8]", port_to="ppc64le")
    assert (result.recipe.opence, result.recipe.channels) == ("1.9.1", ("conda-forge", "defaults"))


def test_nodefaults_is_honoured(bring):
    text = "channels: [conda-forge, nodefaults]\ndependencies: [pytorch=2.0]"
    assert bring(text, port_to="ppc64le").recipe.channels == ("conda-forge",)


def test_with_no_framework_python_and_cuda_take_the_nearest_there_is(bring, channels):
    result = bring("dependencies: [python=3.8.5=h1_0, cudatoolkit=10.0.130]", port_to="ppc64le")
    recipe = result.recipe
    assert (recipe.opence, recipe.python, recipe.cuda) == (None, ("3.8",), ("10.2",))
    assert result.specs == ["cudatoolkit=10.2"]


def test_another_architecture_keeps_its_frameworks(bring):
    result = bring("dependencies: [pytorch=2.1=cpu_0, mkl]", port_to="aarch64")
    assert (result.recipe.opence, result.specs) == (None, ["pytorch=2.1"])


WMLCE_FILE = f"""\
channels: [{WMLCE}, defaults]
dependencies:
  - python=3.6
  - powerai-release=1.7.0
  - tensorflow-gpu
  - ddl-tensorflow
  - tensorflow-large-model-support
  - py-xgboost-gpu
"""


def test_wmlce_is_recognised_and_a_release_is_proposed(bring):
    result = bring(WMLCE_FILE)
    assert (result.recipe.channels, result.recipe.cuda) == (("wmlce", "defaults"), ("10.2",))
    assert "ddl-tensorflow" in result.specs
    assert "Open-CE 1.0.0 (tensorflow 2.3.1)" in result.said("WML CE")
    assert "--accept-license wmlce" in result.said("WML CE")
    assert "Horovod" in result.said("ddlrun")
    assert "checkpointing" in result.said("Large Model Support")


def test_wmlce_ports_to_opence_and_names_what_is_lost(bring):
    result = bring(WMLCE_FILE, port_to="ppc64le")
    assert (result.recipe.opence, result.recipe.channels) == ("1.0.0", ("defaults",))
    assert (list(result.recipe.frameworks), result.specs) == (["tensorflow"], ["xgboost"])
    assert result.outcomes("ddl-tensorflow") == ["not available"]
    assert "Large Model Support" in result.said("tensorflow-large-model-support")
