import pytest

import envbuild
from envbuild.config.selection import MAX_VARIANTS, Selection, select
from envbuild.config.workspace import WorkspaceFiles


class Warnings(envbuild.Reporter, list):
    def warning(self, text):
        self.append(text)


@pytest.fixture
def warnings():
    return Warnings()


@pytest.fixture
def labels(sandbox, warnings):
    def selected(every=False, **options):
        files = WorkspaceFiles(directory=sandbox.workspace)
        recipe, selection = files.recipes.load("demo"), Selection(**options)
        variants = select(files, recipe, selection, every=every, reporter=warnings)
        return [variant.target.label for variant in variants]

    sandbox.recipe()
    return selected


def test_the_default_target_yields_to_either_option(sandbox, labels):
    sandbox.write("targets.yaml", "default: power9-v100")
    assert labels() == labels(every=True) == ["power9-v100"]
    assert labels(arch="x86_64") == ["linux-64"]
    assert labels(target="x86-a100") == ["x86-a100"]


def test_an_unknown_default_names_its_line(sandbox, labels):
    sandbox.write("targets.yaml", "targets: {gpu-nodes: {arch: x86_64}}\ndefault: gpu-node")
    with pytest.raises(envbuild.BadInput) as refusal:
        labels()
    assert (refusal.value.place.line, refusal.value.hint) == (2, "did you mean 'gpu-nodes'?")


def test_too_many_variants_are_refused(sandbox, labels):
    sandbox.recipe(python=[f"3.{n}" for n in range(60)], cuda=[f"12.{n}" for n in range(60)])
    assert len(labels()) == 1
    with pytest.raises(envbuild.BadInput, match=f"3,600 variants.*limit is {MAX_VARIANTS}"):
        labels(every=True)


def test_a_condition_on_a_version_is_never_dropped_in_silence(sandbox):
    def dependencies(when, **keys):
        sandbox.recipe(dependencies=[{"spec": "alpha", "when": when}], **keys)
        files = WorkspaceFiles(directory=sandbox.workspace)
        (variant,) = select(files, files.recipes.load("demo"), Selection())
        return tuple(spec.text for spec in variant.stack().dependencies)

    assert dependencies({"cuda": "12"}, cuda="12.6") == ("alpha",)
    assert dependencies({"python": "3.11"}, python="3.11.4") == ("alpha",)
    assert dependencies({"python": "3.1"}, python="3.11") == ()
    with pytest.raises(envbuild.BadInput, match="leaves to the solver"):
        dependencies({"python": "3.11"})
