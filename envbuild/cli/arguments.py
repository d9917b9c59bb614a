"""The parser that a command's `setup_` function fills, and the arguments that commands share."""

import argparse
from typing import NoReturn

from envbuild.errors import BadInput

LOCK_HELP = "a recipe, a lock directory or a lock file"


class Parser(argparse.ArgumentParser):
    """An argparse parser that raises `BadInput`, and leaves out the options that were not given."""

    def __init__(self, prog: str, description: str) -> None:
        super().__init__(
            prog=prog,
            description=description,
            argument_default=argparse.SUPPRESS,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            # An abbreviation that works today could clash with a later option.
            allow_abbrev=False,
        )
        self.takes_command = False

    def set_examples(self, *lines: str) -> None:
        """End the help with these command lines."""
        self.epilog = "example:" + "".join(f"\n  envbuild {line}" for line in lines)

    def positionals(self) -> list[argparse.Action]:
        return [action for action in self._actions if not action.option_strings]

    def options(self) -> dict[str, argparse.Action]:
        """Return each option but the help, by each of its flags."""
        actions = [action for action in self._actions if action.dest != "help"]
        return {flag: action for action in actions for flag in action.option_strings}

    def flags_with_values(self) -> set[str]:
        return {flag for flag, action in self.options().items() if action.nargs != 0}

    def error(self, message: str) -> NoReturn:
        raise BadInput(message, hint=f"see `{self.prog} --help`")


def add_common_options(parser: Parser) -> None:
    add = parser.add_argument_group("options of every command").add_argument
    add(
        "-C", metavar="DIR", dest="directory", help="the workspace (default: the current directory)"
    )
    add("--channels", metavar="FILE", help="a channels.yaml whose entries replace the workspace's")
    add(
        "--root",
        metavar="DIR",
        help="where environments live (default: $ENVBUILD_ROOT, else envs/)",
    )
    add("--offline", action="store_true", help="use only the cache and local mirrors")
    add("--json", action="store_true", help="print one JSON document on stdout, for errors too")
    add("-q", "--quiet", action="store_true", help="print no progress and no notices")
    add(
        "-v",
        "--verbose",
        action="store_true",
        help="print details, such as the solver's whole tree",
    )


def add_lock(parser: Parser) -> None:
    parser.add_argument("lock", metavar="LOCK", help=LOCK_HELP)


def add_env(parser: Parser) -> None:
    parser.add_argument("env", metavar="ENV", help="a recipe or a prefix")


def add_variant_options(parser: Parser) -> None:
    for flag, metavar, help in (
        ("--arch", "ARCH", "ppc64le, x86_64 or aarch64 (default: this host's)"),
        ("--target", "NAME", "an entry of targets.yaml"),
        ("--python", "VERSION", "default: the recipe's first"),
        ("--cuda", "VERSION", "`none` for CPU (default: the first that fits)"),
        ("--rocm", "VERSION", "default: the recipe's first, for AMD GPUs"),
    ):
        parser.add_argument(flag, metavar=metavar, action="append", help=help)
    parser.add_argument("--xpu", action="store_true", help="the variant for Intel GPUs")


def add_source(parser: Parser, help: str = "take Open-CE from this supplier only") -> None:
    parser.add_argument("--source", choices=["osu", "mit"], type=str.lower, help=help)


def add_no_verify(parser: Parser, help: str = "skip the checks") -> None:
    parser.add_argument("--no-verify", action="store_false", dest="verify", help=help)


def add_install_options(parser: Parser) -> None:
    add_no_verify(parser)
    parser.add_argument("--no-pyc", action="store_false", dest="pyc", help="compile no .pyc files")
    parser.add_argument(
        "--accept-license",
        metavar="NAME",
        action="append",
        help="accept a licence that a package asks for",
    )


def add_output_file(parser: Parser) -> None:
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=_file_or_stdout, help="default: stdout"
    )


def _file_or_stdout(path: str) -> str | None:
    return None if path in ("-", "/dev/stdout") else path


def add_command(parser: Parser) -> None:
    """Take the words after `--` as the option `argv`."""
    parser.takes_command = True
    parser.usage = "%(prog)s ENV [options] -- CMD..."
