"""The arguments that several commands take."""

from envbuild.cli.arguments import architectures, choice, recipe_names, switch, target_names, value

SHARED = [
    value("-C", "DIR", "the workspace (default: the current directory)", dest="directory"),
    value("--channels", "FILE", "a channels.yaml whose entries replace the workspace's"),
    value("--root", "DIR", "where environments live (default: $ENVBUILD_ROOT, else envs/)"),
    switch("--offline", "use only the cache and local mirrors"),
    switch("--json", "print one JSON document on stdout, for errors too"),
    switch("-q --quiet", "print no progress and no notices"),
    switch("-v --verbose", "print details, such as the solver's whole tree"),
]
VARIANT = [
    value(
        "--arch",
        "ARCH",
        "ppc64le, x86_64 or aarch64 (default: this host's)",
        action="append",
        complete=architectures,
    ),
    value("--target", "NAME", "an entry of targets.yaml", action="append", complete=target_names),
    value("--python", "VERSION", "default: the recipe's first", action="append"),
    value("--cuda", "VERSION", "`none` for CPU (default: the first that fits)", action="append"),
]
LOCK_HELP = "a recipe, a lock directory or a lock file"
LOCK = value("lock", "LOCK", LOCK_HELP, complete=recipe_names)
ENV = value("env", "ENV", "a recipe or a prefix", complete=recipe_names)
SOURCE = choice("--source", "osu mit", "take Open-CE from this supplier only")
INSTALL = [
    switch("--no-verify", "skip the checks", action="store_false", dest="verify"),
    switch("--no-pyc", "compile no .pyc files", action="store_false", dest="pyc"),
    value("--accept-license", "NAME", "accept a licence that a package asks for", action="append"),
]


def _file_or_none(path: str) -> str | None:
    return None if path in ("-", "/dev/stdout") else path


OUTPUT_FILE = value("-o --output", "FILE", "default: stdout", type=_file_or_none)
