"""The text of the activation scripts.

`activate.sh` has a line for each step, and leaves the work to `engine.sh` and `capture.bash`. The
scripts for csh and fish are shims that run it. All the fixed text lies in shell/.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from envbuild.activation.steps import STACK, Condition, Reference, Step, Value, value_of
from envbuild.prefix import STATE_DIRECTORY

# capture.bash prints this in place of a newline, so that a value takes one line.
NEWLINE_MARK = "\x02"
# Where a script beside a lock keeps the prefix that it has found.
FOUND_PREFIX = Reference("_envbuild_prefix")
ENGINE_FILE = f"{STATE_DIRECTORY}/engine.sh"
LIBRARY_FILE = f"{STATE_DIRECTORY}/capture.bash"

_HEADER = "# Written by envbuild, format 1. Source this file; do not edit it."
_COMMON_PARTS = ("changes.bash", "hooks.bash", "modules.bash", "python_path.bash")
# Beside a lock, each of these parts is there only if a step calls its function.
_CALLED_PARTS = {"capture_oneapi": "oneapi.bash", "link_stubs": "stubs.bash"}
_INSTALLED_PARTS = (
    *_COMMON_PARTS,
    *_CALLED_PARTS.values(),
    "site_module.bash",
    "site_entries.bash",
    "library_path.bash",
    "installed.bash",
)
_BARE_TEXT = re.compile(r"[\w/.+-]+", re.A)
_TEXT_FOR_DOUBLE_QUOTES = re.compile(r'[^"$`\\!]*')
_TEXT_FOR_A_FALLBACK = re.compile(r"[\w /.:=+,@%-]*", re.A)


class RequiredDirectory(NamedTuple):
    """A directory without which activation prints `message`, changes nothing, and fails."""

    path: str
    message: str


def state_directory_of(home: str) -> RequiredDirectory:
    """Return the directory that shows that the environment at `home` is still there."""
    message = f"{home} is not there: it was moved or removed, or its storage is not mounted"
    return RequiredDirectory(f"{home}/{STATE_DIRECTORY}", message)


def installed_scripts(
    steps: Iterable[Step], home: str, needs: Sequence[RequiredDirectory] = ()
) -> dict[str, str]:
    """Return the scripts of the environment at `home`, by their paths in it."""
    state = state_directory_of(home)
    start = [_require(state, "return"), f"_envbuild_here={sh_word(state.path)}"]
    checks = [_require(need, "return") for need in needs]
    find = f"{_require(state, 'exit')}; here={sh_word(home)}"
    return {
        "activate.sh": _sh_script([*checks, *start], ["_envbuild begin", *_step_lines(steps)]),
        "deactivate.sh": _sh_script(start, ["_envbuild undo"]),
        **_shims(find),
        ENGINE_FILE: engine(),
        LIBRARY_FILE: bash_library(),
    }


def portable_scripts(steps: Sequence[Step]) -> dict[str, str]:
    """Return the scripts that lie beside a lock, by their names.

    People review them, so capture.bash has only the parts that these steps can call.
    """
    find = template("locate.sh").rstrip()
    start = [
        "# Only bash tells a script its own path. Other shells hold the file open.",
        f"""_envbuild_here=$(exec /bin/sh -c '{find}; printf %s "$here"' "${{BASH_SOURCE-}}")"""
        " || return 1",
    ]
    lines = ["_envbuild find-prefix || return 1", "_envbuild begin", *_step_lines(steps)]
    parts = [*_COMMON_PARTS, "lock.bash"]
    commands = str([step.value for step in steps if step.action == "capture"])
    parts += [part for function, part in _CALLED_PARTS.items() if function in commands]
    if any(step.action == "module" for step in steps):
        parts.append("site_module.bash")
    return {
        "activate.sh": _sh_script(start, lines),
        "deactivate.sh": _sh_script(start, ["_envbuild undo"]),
        **_shims(find),
        "engine.sh": engine("engine_lock.sh"),
        "capture.bash": _joined(parts),
    }


def engine(own_part: str = "engine_installed.sh") -> str:
    """Return the text of engine.sh, which ends in a function that removes all its names."""
    text = _joined(["engine.sh", own_part])
    functions = [*re.findall(r"^(_envbuild\w*)\(\)", text, re.M), "_envbuild_end"]
    variables = sorted(set(re.findall(r"\$\{?(_envbuild_[a-z_]+)", text)))
    return (
        f"{text}\n_envbuild_end() {{\n"
        f"  unset {' '.join(variables)}\n  unset -f {' '.join(functions)}\n}}\n"
    )


def bash_library() -> str:
    """Return the text of an environment's capture.bash, which defines the commands of captures."""
    return _joined(_INSTALLED_PARTS)


def template(name: str) -> str:
    """Return the text of a file in shell/."""
    text = (Path(__file__).parent / "shell" / name).read_text(encoding="utf-8")
    return text.replace("@NEWLINE@", NEWLINE_MARK)


def _joined(names: Iterable[str]) -> str:
    return "\n".join(map(template, names))


def _require(need: RequiredDirectory, leave: str) -> str:
    say = f'printf "envbuild: %s\\n" {sh_word(need.message)} >&2'
    return f"[ -d {sh_word(need.path)} ] || {{ {say}; {leave} 1; }}"


def _sh_script(start: list[str], lines: list[str]) -> str:
    load_engine = '. "$_envbuild_here/engine.sh"'
    return "\n".join([_HEADER, *start, load_engine, *lines, "", "_envbuild end", ""])


def _step_lines(steps: Iterable[Step]) -> Iterator[str]:
    """Yield the lines that take the steps, under a heading for each origin."""
    for origin, related in groupby(steps, lambda step: step.origin):
        if origin:
            yield f"\n# {origin}"
        for when, group in groupby(related, lambda step: step.when):
            yield from _guarded(when, [_call(step) for step in group])


def _guarded(when: Sequence[Condition], calls: list[str]) -> list[str]:
    if not when:
        return calls
    if len(calls) == 1:
        return [sh_if(when, calls[0])]
    return [f"if {_tests(when)}; then", *(f"  {call}" for call in calls), "fi"]


def _call(step: Step) -> str:
    words = ["_envbuild", step.action]
    if step.action == "module":
        words.append(step.name or "required")
    elif step.name:
        words.append(step.name)
    if step.action != "unset":
        words.append(sh_word(step.value))
    return " ".join(words)


def sh_if(when: Sequence[Condition], command: str) -> str:
    """Return one line of sh that runs a command if all the conditions hold."""
    return f"{_tests(when)} && {command}" if when else command


def _tests(when: Sequence[Condition]) -> str:
    texts = []
    for condition in when:
        tests = [_test(condition, value) for value in condition.values]
        if len(tests) == 1 or condition.negated:
            texts += tests
        else:
            texts.append(f"{{ {' || '.join(tests)}; }}")
    return " && ".join(texts)


def _test(condition: Condition, value: Value) -> str:
    no = "! " if condition.negated else ""
    if condition.test == "exists":
        return f"[ {no}-e {sh_word(value)} ]"
    if condition.test == "empty":
        return f"[ {'-n' if condition.negated else '-z'} {sh_word(value)} ]"
    if condition.test == "zero":
        parts = (p if isinstance(p, str) else p._replace(fallback=("0",)) for p in value)
        return f"{no}[ {sh_word(tuple(parts))} = 0 ]"
    return f"{no}command -v {sh_word(value)} >/dev/null 2>&1"


def sh_export(step: Step) -> str:
    """Return plain sh for a `set`, `default`, `prepend` or `append` step, which nothing undoes."""
    name, word = step.name, sh_word(step.value)
    forms = {
        "set": word,
        "default": sh_word((Reference(name, step.value),)),
        "prepend": f'{word}"${{{name}:+:${name}}}"',
        "append": f'"${{{name}:+${name}:}}"{word}',
    }
    return f"export {name}={forms[step.action]}"


def bash_command(function: str, *arguments: Value | str) -> str:
    """Return the text that calls a function of capture.bash."""
    return " ".join([function, *map(sh_word, arguments)])


def sh_word(value: Value | str) -> str:
    """Return a value as one word of sh, in which only its references expand."""
    parts = value_of(value) if isinstance(value, str) else value_of(*value)
    if len(parts) == 1 and isinstance(parts[0], str) and _BARE_TEXT.fullmatch(parts[0]):
        return parts[0]
    word = ""
    for is_awkward, run in groupby(parts, _needs_single_quotes):
        if is_awkward:
            # Apptainer's interpreter misreads a backslash before a quote.
            word += "'" + str(next(run)).replace("'", "'\"'\"'") + "'"
        else:
            word += '"' + "".join(p if isinstance(p, str) else _reference(p) for p in run) + '"'
    return word or '""'


def _needs_single_quotes(part: str | Reference) -> bool:
    return isinstance(part, str) and not _TEXT_FOR_DOUBLE_QUOTES.fullmatch(part)


def _reference(reference: Reference) -> str:
    """Return a reference as it stands between double quotes."""
    if reference in (STACK, FOUND_PREFIX):
        return f"${{{reference.name}}}"  # An earlier line has set it.
    fallback = ""
    for part in reference.fallback:
        if isinstance(part, Reference):
            fallback += _reference(part)
        elif _TEXT_FOR_A_FALLBACK.fullmatch(part):
            fallback += part
        else:  # Single quotes have no meaning here.
            fallback += '"' + re.sub(r'["$`\\]', r"\\\g<0>", part) + '"'
    return f"${{{reference.name}{':-' if fallback else '-'}{fallback}}}"


def _shims(find: str) -> dict[str, str]:
    """Return the scripts for csh and fish. `find` is sh text that sets `here` to their folder."""
    shims = {}
    for verb in ("activate", "deactivate"):
        for shell, quoted in (("csh", _csh_word), ("fish", _fish_word)):
            program = f'{find}; _envbuild_for={shell}; . "$here/{verb}.sh"'
            text = template(f"shim.{shell}").replace("@PROGRAM@", quoted(program))
            shims[f"{verb}.{shell}"] = f"{_HEADER}\n{text}"
    return shims


def _csh_word(text: str) -> str:
    return "'" + re.sub(r"['\\!]", r"'\\\g<0>'", text).replace("\n", "\\\n") + "'"


def _fish_word(text: str) -> str:
    return "'" + re.sub(r"['\\]", r"\\\g<0>", text) + "'"
