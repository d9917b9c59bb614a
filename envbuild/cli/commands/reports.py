"""The commands that report on a whole site: `list`, `audit` and `catalog`."""

from __future__ import annotations

import os
from itertools import groupby
from typing import TYPE_CHECKING

from envbuild.cli import arguments
from envbuild.cli.arguments import Parser
from envbuild.cli.invocation import Invocation
from envbuild.cli.views import print_table, short_path
from envbuild.errors import abridge, counted

if TYPE_CHECKING:
    from envbuild.audit.findings import Finding
    from envbuild.operations.audit import Audited
    from envbuild.operations.catalog import Catalog
    from envbuild.operations.list_published import Published
    from envbuild.operations.listing import ListedGeneration, ListedRecipe


def setup_list(parser: Parser) -> None:
    parser.set_examples("list --json")
    add = parser.add_argument
    add("--published", action="store_true", help="show what the root serves, and who uses it")
    add("--package", metavar="SPEC", help="only the published stacks that hold a matching package")


def run_list(invocation: Invocation) -> None:
    if invocation.options.pop("published", False) or "package" in invocation.options:
        stacks = invocation.workspace.published(**invocation.options)
        invocation.show(stacks, _show_published, key="published")
    else:
        invocation.show(invocation.workspace.recipes(), _show_recipes, key="recipes")


def _show_recipes(recipes: list[ListedRecipe]) -> None:
    rows = []
    for recipe in recipes:
        if recipe.error:
            rows.append([recipe.name, "unreadable", recipe.error])
        else:
            rows.append([recipe.name, "", recipe.description])
        locks = {lock.variant: lock for lock in recipe.locks}
        generations: dict[str, list[str]] = {}
        for generation in recipe.generations:
            generations.setdefault(generation.variant, []).append(_label(generation))
        for variant in sorted(locks.keys() | generations.keys()):
            lock = locks.get(variant)
            notes = generations.get(variant, []) + (lock.reasons if lock else [])
            rows.append([f"  {variant}", lock.status if lock else "", "; ".join(notes)])
    print_table(["Recipe", "Lock", "Description, generations"], rows)


def _label(generation: ListedGeneration) -> str:
    states = {"current": generation.current, "staged": generation.staged, "held": generation.held}
    marks = [f"({state})" for state, applies in states.items() if applies]
    return " ".join([os.path.basename(generation.path), *marks])


def _show_published(stacks: list[Published]) -> None:
    rows = []
    for stack in stacks:
        if stack.users is None:
            last_used, users = "-", "-"
        else:
            last_used, users = (stack.last_used or "never")[:10], str(stack.users)
        name = f"{stack.recipe}/{stack.variant}"
        rows.append([stack.module, name, last_used, users, _notes(stack)])
    print_table(["Module", "Stack", "Last used", "People", "Notes"], rows)


def _notes(stack: Published) -> str:
    notes = list(stack.packages)
    if stack.behind:
        notes.append("behind its lock")
    if stack.staged:
        notes.append("an update is staged")
    if stack.end_of_life:
        notes.append(f"end of life: {stack.end_of_life}")
    return "; ".join(notes) or stack.description


def setup_audit(parser: Parser) -> None:
    parser.set_examples("audit --published --advisories osv-pypi.zip")
    add = parser.add_argument
    add(
        "locks",
        metavar="LOCK",
        nargs="*",
        help="locks, environments or images (default: every lock in the workspace)",
    )
    arguments.add_variant_options(parser)
    add(
        "--published",
        action="store_true",
        help="audit every generation that users can load or are using",
    )
    add(
        "--advisories", metavar="PATH", required=True, help="a directory or zip file of OSV records"
    )


def run_audit(invocation: Invocation) -> None:
    locks = invocation.options.pop("locks", [])
    with invocation.showing_partial_result(_show_audited):
        audited = invocation.workspace.audit(*locks, **invocation.options)
    invocation.show(audited, _show_audited)


def _show_audited(result: Audited) -> None:
    for heading, findings in groupby(result.findings, _heading):
        print(heading)
        for finding in findings:
            _show_finding(finding)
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


def _show_finding(finding: Finding) -> None:
    shipped_as = f" (as {finding.distribution})" if finding.distribution != finding.package else ""
    names = ", ".join([finding.id, *finding.aliases])
    print(f"  {finding.package} {finding.version}{shipped_as}: {names}")
    if finding.path:
        print(f"    found as {finding.path}")
    if finding.summary:
        print(f"    {finding.summary}")
    if finding.waived:
        print(f"    waived: {finding.waived}")
    elif finding.fixed:
        print(f"    fixed in {finding.fixed}: {finding.remedy}")
    else:
        print("    no fix is known")


def setup_catalog(parser: Parser) -> None:
    parser.set_examples("catalog -o public/software")
    add = parser.add_argument
    add("-o", "--output", metavar="DIR", required=True, help="where the pages go")
    add("--format", choices=["html", "markdown"], type=str.lower, help="default: html")
    add("--title", metavar="TEXT", help="default: Software stacks")


def run_catalog(invocation: Invocation) -> None:
    invocation.show(invocation.workspace.catalog(**invocation.options), _show_catalog)


def _show_catalog(result: Catalog) -> None:
    print(f"Wrote {short_path(result.index_file)}, with {counted(result.stacks, 'stack')}")
