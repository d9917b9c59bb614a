"""Projects that a layer uses where they lie, and the calls of their backends."""

import json

import pytest

from tests.support.channel import site_packages, source_tree

pytestmark = pytest.mark.thorough

LATE = """
def get_requires_for_build_editable(config_settings=None):
    import early
    return ["late"]
"""
METADATA = """
def prepare_metadata_for_build_editable(directory, config_settings=None):
    os.mkdir(info := os.path.join(directory, "mine-1.0.dist-info"))
    with open(os.path.join(info, "METADATA"), "w") as file:
        file.write("Name: mine\\nVersion: 1.0\\nRequires-Dist: stated\\n")
    return "mine-1.0.dist-info"
"""
EDITABLE = "build_editable = build_wheel\n"


def project(sandbox, hooks, **options):
    tree = source_tree("mine", **options)
    tree["backend.py"] += hooks
    for name in ("pyproject.toml", "backend.py"):
        sandbox.write(f"mine/{name}", tree[name])
    return sandbox.workspace / "mine"


@pytest.mark.parametrize(
    ("hook", "need"), [(METADATA, "stated"), ("", "built")], ids=["hook", "no"]
)
def test_a_backend_gets_its_tools_and_tells_what_the_project_needs(site, sandbox, hook, need):
    for name in ("early", "late", need):
        sandbox.index.add(name)
    options = {"requires": ["built"], "build_requires": ["early"], "on_build": "import late"}
    path = project(sandbox, EDITABLE + LATE + hook, **options)
    result = site.extend("-e", path, "--no-verify")
    assert [change["name"] for change in result["changes"]] == [need]
    own = site.layer / site_packages()
    assert {file.name for file in own.glob("*.py")} == {"mine.py", f"{need}.py"}
    origin = json.loads((own / "mine-1.0.dist-info/direct_url.json").read_text())
    assert origin == {"url": path.as_uri(), "dir_info": {"editable": True}}
    assert "direct_url.json,sha256=" in (own / "mine-1.0.dist-info/RECORD").read_text()


def test_a_later_change_keeps_the_project_and_builds_nothing(site, sandbox):
    path = project(sandbox, EDITABLE)
    site.extend("-e", path)
    (path / "backend.py").unlink()
    assert site.extend("--conda", "extra")["editables"] == [str(path)]
    assert (site.layer / site_packages() / "mine.py").is_file()


@pytest.mark.parametrize(
    ("hooks", "said"),
    [
        ("", "is no editable backend: it has no build_editable"),
        ("import absent", "is no editable backend: No module named 'absent'"),
        ("def build_editable(*_): exit('no compiler')", "no compiler"),
    ],
)
def test_a_backend_that_cannot_build_says_why(site, sandbox, hooks, said):
    assert said in site.extend("-e", project(sandbox, hooks), code=5)["error"]["message"]
    assert not site.layer.exists()
