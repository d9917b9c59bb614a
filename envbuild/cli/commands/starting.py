"""The commands that give a new workspace its first files: `probe` and `import`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from envbuild.cli.arguments import Parser
from envbuild.cli.invocation import Invocation
from envbuild.cli.views import print_table, short_path

if TYPE_CHECKING:
    from envbuild.operations.import_file import Imported
    from envbuild.operations.probe import Probed


def setup_probe(parser: Parser) -> None:
    parser.set_examples("probe --name gpu-nodes > targets.yaml")
    parser.add_argument("--name", metavar="NAME", help="the target's name (default: the host's)")


def run_probe(invocation: Invocation) -> None:
    invocation.show(invocation.workspace.probe(**invocation.options), _show_probed)


def _show_probed(result: Probed) -> None:
    print(result.yaml, end="")


def setup_import(parser: Parser) -> None:
    parser.set_examples("import environment.yml --name ours --port-to ppc64le")
    add = parser.add_argument
    add("file", metavar="FILE", help="an environment.yml, a conda list, requirements or a lock")
    add("--name", metavar="NAME", help="the recipe's name")
    add("--port-to", metavar="ARCH", help="rewrite it for another architecture")
    add("--force", action="store_true", help="replace a recipe of that name")


def run_import(invocation: Invocation) -> None:
    invocation.show(invocation.workspace.import_file(**invocation.options), _show_imported)


def _show_imported(result: Imported) -> None:
    rows = [
        [note.outcome, f"{note.subject}: {note.detail}" if note.detail else note.subject]
        for note in result.notes
    ]
    if rows:
        print_table(["Outcome", "What"], rows)
    print(f"Wrote {short_path(result.path)} from this {result.format} file.")
