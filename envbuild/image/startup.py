"""The files outside the prefix through which a container activates it."""

from pathlib import Path

from envbuild.image.pack import Entry, text_entry

PROFILE_FOLDER = "/etc/profile.d"

_ENVIRONMENT = Path(__file__).with_name("shell") / "environment.sh"


def apptainer_environment(prefix: str) -> list[str]:
    text = _ENVIRONMENT.read_text().replace("@ACTIVATION@", "\n".join(_activation(prefix)))
    return text.splitlines()


def profile_entry(prefix: str) -> Entry:
    """A login shell's /etc/profile replaces PATH. This sorts after what the base has there."""
    lines = [f"if [ -r {prefix}/activate.sh ]; then", *_activation(prefix), "fi", ""]
    return text_entry(f"{PROFILE_FOLDER}/zz-envbuild.sh", "\n".join(lines))


def overlay_entries(prefix: str) -> list[Entry]:
    """With these, a squashfs file activates itself when Apptainer lays it over a base."""
    text = "\n".join([*apptainer_environment(prefix), ""])
    return [text_entry("/.singularity.d/env/92-envbuild.sh", text), profile_entry(prefix)]


def _activation(prefix: str) -> list[str]:
    return [f"export ENVBUILD_PREFIX={prefix}", f". {prefix}/activate.sh"]
