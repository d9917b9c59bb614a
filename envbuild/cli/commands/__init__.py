"""The list of commands.

The command NAME is two functions in the module that the list gives: `setup_NAME(parser)` adds its
arguments, and `run_NAME(invocation)` calls `Workspace` and shows the result. Only that module is
imported. Completion goes by an argument's `choices`, or else by its metavar.
"""

from importlib import import_module
from typing import Any, NamedTuple

from envbuild.cli.arguments import Parser, add_common_options
from envbuild.cli.invocation import Invocation
from envbuild.errors import BadInput, suggest


class Command(NamedTuple):
    module: str
    summary: str


# In the order of `envbuild --help`.
COMMANDS = {
    "lock": Command("locks", "solve recipes and write their locks"),
    "create": Command("create", "install a lock, check it and publish it"),
    "sync": Command("site", "make the root match the workspace's locks"),
    "publish": Command("site", "make staged generations current"),
    "run": Command("running", "run a command in an environment"),
    "list": Command("reports", "show recipes, locks and generations, or what is published"),
    "extend": Command("create", "add your own packages to a published environment"),
    "releases": Command("channels", "ask OSU and MIT which Open-CE releases they hold"),
    "search": Command("channels", "list the conda builds that match a spec"),
    "matrix": Command("channels", "show which variants each source can solve"),
    "why": Command("locks", "show what pulls a package into a lock"),
    "diff": Command("locks", "show what changed between two locks, or since a git revision"),
    "import": Command("starting", "make a recipe from another tool's file"),
    "probe": Command("starting", "print this node as a targets.yaml entry"),
    "verify": Command("running", "check an environment against its lock and target"),
    "rollback": Command("site", "publish the previous generation"),
    "retire": Command("site", "withdraw an environment and its modules"),
    "hold": Command("site", "keep a generation from gc"),
    "gc": Command("site", "remove old generations and unused cache entries"),
    "audit": Command("reports", "find known vulnerabilities, from OSV records"),
    "catalog": Command("reports", "write pages that tell users what is published"),
    "mirror": Command("shipping", "write locks' packages as offline channels"),
    "export": Command("shipping", "write a lock in another format"),
    "image": Command("shipping", "pack a lock as an image or its build context"),
    "job": Command("running", "write or submit a Slurm batch script"),
    "completion": Command("completion", "print a shell's completion script"),
}


def parser_for(name: str) -> Parser:
    """Return a command's parser, which also takes the options of every command."""
    if name not in COMMANDS:
        raise BadInput(f"unknown command '{name}'", hint=suggest(name, COMMANDS))
    parser = Parser(f"envbuild {name}", COMMANDS[name].summary)
    _function("setup", name)(parser)
    add_common_options(parser)
    return parser


def run(name: str, invocation: Invocation) -> int:
    """Run a command, and return its exit code. Failures are raised, so most return nothing."""
    return _function("run", name)(invocation) or 0


def _function(verb: str, name: str) -> Any:
    module = import_module(f"{__name__}.{COMMANDS[name].module}")
    return getattr(module, f"{verb}_{name}")
