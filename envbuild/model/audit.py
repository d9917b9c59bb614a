"""A recipe's `audit` key: the advisories that it accepts, and why."""

from typing import NamedTuple

from envbuild.model.keys import sentence
from envbuild.util.nodes import Node


class AdvisoryWaiver(NamedTuple):
    id: str
    reason: str


class AuditSettings(NamedTuple):
    waive: tuple[AdvisoryWaiver, ...] = ()


def merge_audit(old: AuditSettings, new: AuditSettings) -> AuditSettings:
    return AuditSettings(old.waive + new.waive)


def read_audit(node: Node) -> AuditSettings:
    stated = node.fields(AuditSettings._fields)
    return AuditSettings(tuple(map(_waiver, stated["waive"].items() if "waive" in stated else [])))


def _waiver(node: Node) -> AdvisoryWaiver:
    stated = {key: sentence(value) for key, value in node.fields(AdvisoryWaiver._fields).items()}
    if not (stated.get("id") and stated.get("reason")):
        raise node.error("a waiver needs an 'id' and a 'reason'")
    return AdvisoryWaiver(**stated)
