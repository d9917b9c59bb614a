"""Lines such as `x=$(echo "$y" | sed 's/a/b/')`, whose result depends on `$y` alone.

conda-forge's compilers start hundreds of processes that way. `create` records the answers, and a
copy of the script looks them up. For any other input, the copy runs the line as it was.
"""

import re
from collections.abc import Callable, Iterable

from envbuild.activation.model import Step, literal
from envbuild.util.quoting import bash_word

_WORD = r"""(?:'[^'\n]*'|"[^"$`\n]*"|[\w,:=+-]+)"""
# One substitution with no flag but g, so that it neither reads a file nor runs a program.
_SUBSTITUTION = r"""(?P<q>['"])s(?P<d>[^\w\s\\'"])[^'"$`\n]*(?P=d)g?(?P=q)"""
_FILTER = re.compile(
    rf"""^[ \t]*(?P<line>(?P<name>\w+)=\$\(echo\ (?P<input>"\$(?:\w+|\{{\w+\}})")\ *\|\ *
    (?:tr(?:\ {_WORD}){{1,3}}|sed(?:\ -[Er])?\ (?P<script>{_SUBSTITUTION}))\))[ \t]*$""",
    re.M | re.X,
)
# Such a line might be text there, or the script might look for files beside itself.
_UNFIT = re.compile(r"<<|^(?!.*(?:-n|basename) \"\$\{BASH_SOURCE).*BASH_SOURCE", re.M)
_CONTINUES = re.compile(r"(\\|&&|\|)\s*\Z")
_ANSWER = "_eb_answer"


def recording(name: str, text: str) -> str | None:
    """The script, made to print each answer as a step. None if it has no such line."""

    def record(key: str, found: re.Match[str]) -> str:
        answer = f'"$_eb_key"$\'\\n\'"${found["name"]}"'
        return f"_eb_key={key}; {found['line']} && _eb_print set {_ANSWER} {answer} >&6"

    changed = _rewritten(name, text, record)
    return changed if changed != text else None


def answered(name: str, text: str, steps: Iterable[Step]) -> str:
    """The script, with the answers that are among `steps`."""
    table = {}
    for step in filter(is_answer, steps):
        # Other text might come out differently in another locale.
        if (pair := literal(step.value) or "").isascii() and pair.count("\n") == 1:
            key, answer = pair.split("\n")
            table[key] = answer

    def look_up(key: str, found: re.Match[str]) -> str:
        return (
            f"_eb_key={key}; if [[ -n ${{_eb_answers[$_eb_key]+y}} ]]; "
            f"then {found['name']}=${{_eb_answers[$_eb_key]}}; else {found['line']}; fi"
        )

    entries = (
        f"_eb_key={bash_word(key)}; _eb_answers[$_eb_key]={bash_word(answer)}\n"
        for key, answer in sorted(table.items())
        if key.startswith(f"{name}:")
    )
    return "declare -gA _eb_answers\n" + "".join(entries) + _rewritten(name, text, look_up)


def is_answer(step: Step) -> bool:
    return step.name == _ANSWER


def _rewritten(name: str, text: str, replacement: Callable[[str, re.Match[str]], str]) -> str:
    def replace(found: re.Match[str]) -> str:
        if _CONTINUES.search(text, 0, found.start()) or ";" in (found["script"] or ""):
            return found[0]
        return replacement(bash_word(f"{name}:{found.start()}:") + found["input"], found)

    return text if _UNFIT.search(text) else _FILTER.sub(replace, text)
