import codecs
import json

import pytest

from envbuild.errors import BadInput

ENVIRONMENT = """\
name: vision
channels:
  - conda-forge
dependencies:
  - python=3.10
  - alpha>=1.2
  - pip:
    - beta==2.0
"""


def listing(*entries):
    return "dependencies:\n" + "".join(f"  - {entry}\n" for entry in entries)


def test_a_plain_environment_gives_a_short_recipe_and_contacts_no_host(bring, sandbox):
    result = bring(ENVIRONMENT, name=None)
    assert result.imported[:3] == (
        "vision",
        str(sandbox.workspace / "recipes/vision.yaml"),
        "environment.yml",
    )
    assert result.text == (
        'python: "3.10"\nchannels:\n  - conda-forge\n'
        "dependencies:\n  - alpha>=1.2\npip:\n  - beta==2.0\n"
    )
    assert result.outcomes("python=3.10") == ["key"]
    assert sandbox.server.requests == []


SAVED_OTHERWISE = {
    "utf-16-le": codecs.BOM_UTF16_LE + ENVIRONMENT.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16-be": codecs.BOM_UTF16_BE + ENVIRONMENT.encode("utf-16-be"),
    "bom": ENVIRONMENT.encode("utf-8-sig"),
    "crlf": ENVIRONMENT.replace("\n", "\r\n"),
    "cr": ENVIRONMENT.replace("\n", "\r"),
    "cp1252": ("# café\n" + ENVIRONMENT).encode("cp1252"),
    "blank lines": "\n\n" + ENVIRONMENT.replace("\n", "  \n\n"),
    "document start": "---\n" + ENVIRONMENT + "...\n",
    "quoted": ENVIRONMENT.replace("python=3.10", '"python=3.10"').replace(
        "dependencies", "'dependencies'"
    ),
    "letter case": ENVIRONMENT.replace("conda-forge", "Conda-Forge").replace("python", "Python"),
    "flow": "{channels: conda-forge, dependencies: [python=3.10, alpha>=1.2, {pip: [beta==2.0]}]}",
    "json": json.dumps(
        {
            "channels": ["conda-forge"],
            "dependencies": ["python=3.10", "alpha>=1.2", {"pip": ["beta==2.0"]}],
        },
        indent=2,
    ),
}


@pytest.mark.parametrize("way", SAVED_OTHERWISE)
def test_a_file_saved_in_another_way_gives_the_same_recipe(bring, way):
    assert bring(SAVED_OTHERWISE[way], "saved.txt").text == bring(ENVIRONMENT).text


@pytest.mark.parametrize(
    ("spec", "python", "stays"),
    [
        ("python=3.10", ("3.10",), False),
        ("python 3.10.*", ("3.10",), False),
        ("python = 3.10", ("3.10",), False),
        ("python=3.8.5", ("3.8",), True),
        ("python=3.8.5=h1_0", ("3.8",), True),
        ("python[version='3.9.*',build='*_cpython']", ("3.9",), True),
        ("python=3", (), True),
        ("python >=3.8, <3.11", (), True),
    ],
)
def test_python_becomes_a_key_and_a_finer_pin_stays(bring, spec, python, stays):
    result = bring(listing(spec, "alpha"))
    assert result.recipe.python == python
    assert (spec in result.specs) == stays


@pytest.mark.parametrize(
    ("spec", "cuda", "stays"),
    [
        ("cudatoolkit=11.10.1=h2_2", "11.10", True),
        ("cuda-version=12.0", "12.0", False),
        ("cuda-version>=12.6", "12.6", True),
        ("pytorch::pytorch-cuda=11.8", "11.8", True),
        ("pytorch=1.9.0=py3.8_cuda11.1_cudnn8_0", "11.1", True),
        ("tensorflow=2.6=cuda112*", "11.2", True),
    ],
)
def test_cuda_is_inferred_and_written_as_text(bring, spec, cuda, stays):
    result = bring(listing(spec, "alpha"))
    assert result.document["cuda"] == cuda
    assert (spec in result.specs) == stays
    assert result.outcomes(spec) == ["key"]


def test_a_gpu_package_with_no_cuda_version_is_pointed_out(bring):
    assert "set `cuda:`" in bring(listing("tensorflow-gpu")).said("tensorflow-gpu")


def test_selectors_that_a_recipe_cannot_state_are_reported(bring):
    result = bring("""\
        dependencies:
          - cudatoolkit=11.8  # [x86_64]
          - cudatoolkit=10.2  # [ppc64le]
        variables:
          POWER: x  # [ppc64le]
        """)
    assert result.recipe.cuda == ("11.8", "10.2")
    assert "on ppc64le, lock and create with --cuda 10.2" in result.said("cudatoolkit=10.2")
    assert "was for ppc64le only" in result.said("POWER")


def test_selectors_become_conditions(bring):
    result = bring("""\
        platforms: [linux-64, linux-ppc64le, osx-arm64]
        dependencies:
          - every  # [unix]
          - intel  # [linux64]
          - others  # [linux and not x86_64]
          - twice  # [ppc64le]
          - twice  # [aarch64]
          - windows  # [win and py<38]
          - odd  # [py<38]
          - sel(osx): apple
          - pip:
            - power ; python_version > "3"  # [ppc64le]
            - mac  # [osx]
        """)
    assert result.recipe.arch == ("x86_64", "ppc64le")
    assert {d.spec.text: d.when.get("arch") for d in result.recipe.dependencies} == {
        "every": None,
        "intel": ("x86_64",),
        "others": ("ppc64le", "aarch64"),
        "twice": ("ppc64le", "aarch64"),
        "odd": None,
    }
    assert result.pip == ['power ; (python_version > "3") and (platform_machine == "ppc64le")']
    for subject in ("windows", "apple", "mac", "osx-arm64"):
        assert result.said(subject).startswith("dropped")
    assert "kept" in result.said("odd")


def test_channels_keep_their_order_and_take_their_names(bring):
    result = bring("""\
        channels:
          - conda-forge
          - https://ftp.osuosl.org/pub/open-ce/current/
          - homemade
          - ./local
          - https://example.org/t/$TOKEN/stable
          - nodefaults
        dependencies: [alpha, "https://opence.mit.edu/::beta"]
        """)
    assert result.document["channels"] == [
        "conda-forge",
        "osu/current",
        "homemade",
        "../local",
        "https://example.org/t/${TOKEN}/stable",
    ]
    assert result.specs == ["alpha", "mit::beta"]
    assert result.recipe.opence is None
    assert "add `homemade: {}`" in result.said("homemade")


@pytest.mark.parametrize(
    ("stated", "channels"),
    [("", ("defaults",)), ("channels: [nodefaults]\n", ("conda-forge",))],
)
def test_a_file_with_no_channel_gets_one_and_is_told(bring, stated, channels):
    result = bring(stated + listing("alpha"))
    assert result.recipe.channels == channels
    assert channels[0] in result.said("channels")


def test_variables_stay_text_and_other_keys_are_reported(bring):
    result = bring("""\
        dependencies: [alpha]
        variables:
          LEVEL: 010
          FLAG: yes
          WORDS: "a: b # $(c) 'd'"
          IFS: x
        prefix: /opt/envs/old
        chanels: [nvidia]
        """)
    assert result.document["activation"]["env"] == {
        "LEVEL": "010",
        "FLAG": "yes",
        "WORDS": "a: b # $(c) 'd'",
    }
    assert result.outcomes("IFS") == result.outcomes("prefix") == ["dropped"]
    assert "did you mean 'channels'" in result.said("chanels")


def test_no_secret_reaches_the_recipe_or_the_report(bring):
    result = bring("""\
        channels:
          - https://ann:hunter$2@example.org/main
          - https://example.org/t/hunter3/main
        pip-repositories: ["https://$WHO:$SECRET@example.org/simple"]
        variables: {HF_TOKEN: hunter4, HUB: "https://ann:hunter5@example.org"}
        dependencies:
          - https://ann:hunter6@example.org/main::alpha
          - pip:
            - beta @ git+https://hunter7@example.org/beta.git
            - --bogus https://ann:hunter8@example.org
            - gamma @ https://ann:hunter9@example.org/g-1.zip  # [win]
            - git+ssh://git@example.org/delta.git
        """)
    assert "hunter" not in result.text + repr(result.imported)
    assert result.recipe.channels[0] == "https://ann:${EXAMPLE_ORG_PASSWORD}@example.org/main"
    assert result.pip == [
        "--extra-index-url https://${WHO}:${SECRET}@example.org/simple",
        "beta @ git+https://${EXAMPLE_ORG_TOKEN}@example.org/beta.git",
        "git+ssh://git@example.org/delta.git",
    ]
    assert "set EXAMPLE_ORG_PASSWORD" in result.said("example.org/main")


def test_a_linux_export_keeps_its_builds_and_its_architecture(bring):
    specs = ["ld_impl_linux-ppc64le=2.33=h0_7", "alpha=1.0=py38_0"]
    result = bring(listing(*specs))
    assert (result.specs, result.recipe.arch) == (specs, ("ppc64le",))


def test_a_windows_export_loses_what_only_windows_has(bring):
    result = bring(listing("vc=14.2=h2_1", "alpha=1.0=hw_0", "blas=1.0=mkl", "pip: [pywin32==305]"))
    assert (result.specs, result.pip) == (["alpha=1.0", "blas=1.0=mkl"], [])
    assert result.outcomes("vc=14.2=h2_1") == result.outcomes("pywin32==305") == ["dropped"]
    assert result.outcomes("alpha=1.0=hw_0") == ["changed"]


@pytest.mark.parametrize("entry", ["alpha>>1", "alpha: 1.2", "numpy, scipy"])
def test_a_bad_spec_is_refused_by_its_line(bring, site, entry):
    with pytest.raises(BadInput, match=r"environment\.yml:3: "):
        bring(listing("fine", entry))
    assert not (site.files.directory / "recipes").exists()
