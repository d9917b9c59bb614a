import textwrap
from typing import NamedTuple

import pytest
import yaml

from envbuild.config.workspace import WorkspaceFiles
from envbuild.model.recipe import Recipe
from envbuild.operations.context import Context
from envbuild.operations.import_file import Imported, import_file
from envbuild.report import Reporter


class Result(NamedTuple):
    imported: Imported
    recipe: Recipe
    text: str

    @property
    def document(self):
        return yaml.safe_load(self.text)

    @property
    def specs(self):
        return [dependency.spec.text for dependency in self.recipe.dependencies]

    @property
    def pip(self):
        return [line.text for line in self.recipe.pip]

    def outcomes(self, subject):
        return [note.outcome for note in self.imported.notes if note.subject == subject]

    def said(self, part):
        """All that the report says of the subjects that hold `part`."""
        notes = [note for note in self.imported.notes if part in note.subject]
        return "\n".join(f"{note.outcome}: {note.detail}" for note in notes)


@pytest.fixture
def site(sandbox):
    return Context(
        files=WorkspaceFiles(directory=sandbox.workspace, channels_file=sandbox.channels_file),
        root=sandbox.workspace / "envs",
        cache_directory=sandbox.cache,
        reporter=Reporter(),
    )


@pytest.fixture
def bring(site):
    """Write a file in the workspace, import it, and load the recipe."""

    def run(content, file="environment.yml", **options):
        path = site.files.directory / file
        path.parent.mkdir(parents=True, exist_ok=True)
        data = content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        path.write_bytes(data)
        imported = import_file(site, path, **{"name": "demo", "force": True} | options)
        with open(imported.path, encoding="utf-8") as written:
            return Result(imported, site.files.recipes.load(imported.recipe), written.read())

    return run
