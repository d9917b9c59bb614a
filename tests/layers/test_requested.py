"""What a layer was asked for: how a request changes, and when it needs a new solve."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from envbuild.errors import BadInput
from envbuild.layers.requested import Additions, Editable, LayerRequest
from envbuild.prefix import Prefix

PROJECT = Editable("/home/me/tool", name="tool", version="1", requires=("numpy",))


def asking(request=None, conda=(), pip=()):
    added = Additions.parse(conda, pip, [], locate=lambda path: Path("/home/me", path))
    return (request or LayerRequest(base="/base")).adding(added.conda, added.pip)


def lines(request):
    return [str(line) for line in (*request.conda, *request.pip)]


def test_a_new_line_replaces_the_earlier_ones_of_its_package():
    first = asking(conda=["h5py >=3", "r-base"], pip=["My_Tool==1", "--pre", "rich"])
    second = asking(first, conda=["h5py=2"], pip=["my-tool[more]"])
    assert lines(second) == ["h5py=2", "r-base", "--pre", "my-tool[more]", "rich"]


def test_a_project_replaces_the_pip_line_of_its_name():
    request = asking(pip=["Tool>=1", "rich"]).with_editables([PROJECT])
    assert request.pip_lines.texts == ("rich", "numpy")


def test_only_what_was_asked_for_can_be_removed():
    request = asking(conda=["r_base"], pip=["My_Tool", "--pre"]).with_editables([PROJECT])
    assert request.without(["R_base", "my.tool", "--pre", "tool"]) == asking()
    with pytest.raises(BadInput, match="cannot remove 'numpy'"):
        request.without(["numpy"])


@pytest.mark.parametrize(
    ("change", "serves"),
    [
        ({"editables": ()}, True),
        ({"editables": (PROJECT._replace(path="/elsewhere", version="2"),)}, True),
        ({"editables": (PROJECT._replace(requires=("scipy",)),)}, False),
        ({"base_sha256": "another"}, False),
        ({"conda": ()}, False),
        ({"pip": ()}, False),
        ({"kernels": ("mine",)}, False),
    ],
)
def test_which_changes_need_a_new_solve(change, serves):
    request = asking(conda=["h5py"], pip=["rich"]).with_editables([PROJECT])
    assert request.covers(replace(request, **change)) is serves


def test_it_is_stored_as_plain_text(tmp_path):
    request, generation = asking(conda=["h5py >=3"], pip=["rich"]), Prefix(tmp_path)
    request.save(generation)
    stored = json.loads((tmp_path / ".envbuild/layer.json").read_text())
    assert stored == {"format": 1, "base": "/base", "conda": ["h5py >=3"], "pip": ["rich"]}
    assert LayerRequest.read(generation) == request
