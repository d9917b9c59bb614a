"""Parsing a command line into a command's name and its options."""

from typing import Any

from envbuild.cli import commands
from envbuild.cli.arguments import Parser, add_common_options
from envbuild.errors import BadInput, nearest
from envbuild.version import VERSION


def parse(argv: list[str]) -> tuple[str, dict[str, Any]]:
    """Return the command's name and the options that were given, which may stand before it."""
    overview = _overview()
    at = _position_of_command(argv, overview.flags_with_values())
    if at is None:
        overview.parse_args(argv)  # It exits after --help or --version.
        raise BadInput("no command was given", hint="see `envbuild --help`")
    name, words = argv[at], argv[:at] + argv[at + 1 :]
    parser = commands.parser_for(name)
    user_command: list[str] = []
    if parser.takes_command and "--" in words:
        dashes = words.index("--")
        words, user_command = words[:dashes], words[dashes + 1 :]
    options, unknown = parser.parse_known_intermixed_args(words)
    if unknown:
        raise BadInput(f"unexpected argument '{unknown[0]}'", hint=_hint(unknown[0], parser))
    if parser.takes_command:
        options.argv = user_command
    return name, vars(options)


def _overview() -> Parser:
    """Return the parser of `envbuild --help` and `envbuild --version`."""
    rows = "\n".join(f"  {name:<12}{each.summary}" for name, each in commands.COMMANDS.items())
    about = "Lock, prove and publish ML stacks on HPC clusters."
    parser = Parser("envbuild", f"{about}\n\ncommands:\n{rows}")
    parser.usage = "%(prog)s COMMAND [options]"
    parser.set_examples("lock opence-1.2.2 --arch ppc64le", "create")
    parser.add_argument("--version", action="version", version=f"envbuild {VERSION}")
    add_common_options(parser)
    return parser


def _position_of_command(argv: list[str], flags_with_values: set[str]) -> int | None:
    """Find the first word that is neither an option nor an option's value."""
    for position, word in enumerate(argv):
        is_value = position > 0 and argv[position - 1] in flags_with_values
        if not word.startswith("-") and not is_value:
            return position
    return None


def _hint(unknown: str, parser: Parser) -> str:
    if unknown.startswith("--") and (meant := nearest(unknown.partition("=")[0], parser.options())):
        return f"did you mean '{meant}'?"
    return "put the command after `--`" if parser.takes_command else f"see `{parser.prog} --help`"
