"""Licences that a package asks for as it installs. Consent is the admin's to give."""

from collections.abc import Sequence

from envbuild.errors import BadInput
from envbuild.lock.model import Lock

_WMLCE_PACKAGES = {"powerai-license", "powerai-release"}
_WMLCE_NAMES = {"wmlce", "powerai", "ibm-powerai", *_WMLCE_PACKAGES}
WMLCE_VARIABLE = "IBM_POWERAI_LICENSE_ACCEPT"


def consent(lock: Lock, accepted: Sequence[str]) -> dict[str, str]:
    """The variables that tell post-link scripts what was accepted."""
    if _WMLCE_NAMES.intersection(name.lower() for name in accepted):
        return {WMLCE_VARIABLE: "yes"}
    if accepted:
        raise BadInput(f"unknown licence '{accepted[0]}'", hint="the one known licence is wmlce")
    if _WMLCE_PACKAGES.intersection(lock.conda):
        raise BadInput(
            "IBM's WML CE licence must be accepted before this lock is installed",
            hint="if you accept its terms, pass --accept-license wmlce",
        )
    return {}
