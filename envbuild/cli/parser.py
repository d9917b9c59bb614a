"""The command line as a command's name and its options."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from envbuild.cli import commands
from envbuild.cli.arguments import Argument
from envbuild.cli.shared_arguments import SHARED
from envbuild.errors import BadInput, nearest
from envbuild.version import VERSION


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(
            argument_default=argparse.SUPPRESS,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            # An abbreviation that works today could clash with a later option.
            allow_abbrev=False,
            **settings,
        )

    def add(self, arguments: Sequence[Argument], group: str | None = None) -> "_Parser":
        holder = self.add_argument_group(group) if group else self
        for argument in arguments:
            holder.add_argument(*argument.flags, **argument.settings)
        return self

    def error(self, message: str) -> NoReturn:
        raise BadInput(message, hint=f"see `{self.prog} --help`")


def parse(argv: list[str]) -> tuple[str, dict[str, Any]]:
    """Options that were left out are absent, so that the API's defaults are the only ones."""
    valued = {flag for argument in SHARED if argument.takes_value for flag in argument.flags}
    at = next(
        (
            i
            for i, word in enumerate(argv)
            if word[:1] != "-" and (i == 0 or argv[i - 1] not in valued)
        ),
        None,
    )
    if at is None:
        _overview(with_commands=argv != ["--version"]).parse_args(argv)
        raise BadInput("no command was given", hint="see `envbuild --help`")
    name, words = argv[at], argv[:at] + argv[at + 1 :]
    command = commands.load(name)
    rest: list[str] = []
    if command.takes_command and "--" in words:
        words, rest = words[: words.index("--")], words[words.index("--") + 1 :]
    parser = _Parser(
        prog=f"envbuild {name}",
        description=command.summary,
        epilog=f"example:\n  envbuild {command.example}",
    )
    parser.add(command.arguments).add(SHARED, "options of every command")
    if command.takes_command:
        parser.usage = "%(prog)s ENV [options] -- CMD..."
    options, unknown = parser.parse_known_intermixed_args(words)
    if unknown:
        flags = [flag for argument in (*command.arguments, *SHARED) for flag in argument.flags]
        meant = unknown[0].startswith("--") and nearest(unknown[0].partition("=")[0], flags)
        usual = (
            "put the command after `--`" if command.takes_command else f"see `{parser.prog} --help`"
        )
        raise BadInput(
            f"unexpected argument '{unknown[0]}'",
            hint=f"did you mean '{meant}'?" if meant else usual,
        )
    return name, vars(options) | ({"argv": rest} if command.takes_command else {})


def _overview(*, with_commands: bool) -> _Parser:
    """Listing the commands means importing each of them."""
    listed = commands.load_all() if with_commands else {}
    rows = "\n".join(f"  {name:<12}{command.summary}" for name, command in listed.items())
    parser = _Parser(
        prog="envbuild",
        usage="%(prog)s COMMAND [options]",
        description=f"Lock, prove and publish ML stacks on HPC clusters.\n\ncommands:\n{rows}",
        epilog="example:\n  envbuild lock opence-1.2.2 --arch ppc64le\n  envbuild create",
    )
    parser.add_argument("--version", action="version", version=f"envbuild {VERSION}")
    return parser.add(SHARED, "options of every command")
