"""`envbuild audit`."""

from __future__ import annotations

from itertools import groupby
from typing import TYPE_CHECKING, TypeGuard

from envbuild.cli.arguments import recipe_names, switch, value
from envbuild.cli.command import Command, PartialResult, Request
from envbuild.cli.shared_arguments import VARIANT
from envbuild.cli.views.paths import short_path
from envbuild.errors import abridge, counted

if TYPE_CHECKING:
    from envbuild.audit.findings import Finding
    from envbuild.operations.audit import Audited


def _call(request: Request) -> Audited:
    locks = request.options.get("locks", ())
    return request.workspace.audit(*locks, **request.options_except("locks"))


def _show(result: Audited) -> None:
    for stack, findings in groupby(result.findings, _heading):
        print(stack)
        for finding in findings:
            print(*_lines(finding), sep="\n")
    gaps: dict[str, set[str]] = {}
    for gap in result.not_covered:
        gaps.setdefault(gap.reason, set()).add(gap.package)
    for reason, packages in gaps.items():
        print(f"Not covered, since {reason}:\n  {abridge(sorted(packages), 200)}")
    waived = sum(bool(finding.waived) for finding in result.findings)
    print(
        f"{counted(result.stacks, 'stack')} against {counted(result.advisories, 'record')}: "
        f"{counted(len(result.findings), 'finding')}, {waived} waived"
    )


def _heading(finding: Finding) -> str:
    why = f" ({finding.in_service})" if finding.in_service else ""
    where = f" in {short_path(finding.prefix)}{why}" if finding.prefix else ""
    return f"{finding.recipe}/{finding.variant}{where}"


def _lines(finding: Finding) -> list[str]:
    shipped = f" (as {finding.distribution})" * (finding.distribution != finding.package)
    names = ", ".join([finding.id, *finding.aliases])
    outcome = f"fixed in {finding.fixed}: {finding.remedy}" if finding.fixed else "no fix is known"
    details = [finding.path and f"found as {finding.path}"]
    details += [finding.summary, f"waived: {finding.waived}" if finding.waived else outcome]
    head = f"  {finding.package} {finding.version}{shipped}: {names}"
    return [head, *(f"    {text}" for text in details if text)]


def _is_audited(result: object) -> TypeGuard[Audited]:
    from envbuild.operations.audit import Audited

    return isinstance(result, Audited)


COMMAND = Command(
    summary="find known vulnerabilities, from OSV records",
    example="audit --published --advisories osv-pypi.zip",
    arguments=[
        value(
            "locks",
            "LOCK",
            "locks, environments or images (default: every lock in the workspace)",
            nargs="*",
            complete=recipe_names,
        ),
        *VARIANT,
        switch("--published", "audit every generation that users can load or are using"),
        value("--advisories", "PATH", "a directory or zip file of OSV records", required=True),
    ],
    call=_call,
    view=_show,
    partial_results=[PartialResult(_is_audited, _show)],
    rank=125,
)
