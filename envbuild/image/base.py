"""The base of a container, as `--base` or `image.base` names it."""

import json
import re
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from envbuild.errors import BadInput, Unsatisfiable, abridge
from envbuild.model.image import (
    ARCHIVE_TRANSPORTS,
    IMAGE_NAME,
    REGISTRY_TRANSPORTS,
    is_path_of_base,
)
from envbuild.model.target import Target
from envbuild.util.versions import numbers

LOCAL_IMAGE = "localimage"
OCI_ARCHES = {"x86_64": "amd64", "ppc64le": "ppc64le", "aarch64": "arm64"}

# By the glibc that they have. Each is published for all three architectures.
_DEFAULTS = {"2.28": "almalinux:8", "2.34": "almalinux:9", "2.39": "almalinux:10"}


class BaseImage(NamedTuple):
    """The image that a container starts from.

    `transport` is Apptainer's word for where it comes from. A local base has a `path`.
    """

    transport: str
    source: str
    path: Path | None = None

    @property
    def name(self) -> str:
        """Its name in labels and the SBOM, which does not depend on where the workspace lies."""
        return self.source.removeprefix(f"{self.path.parent}/") if self.path else self.source

    @property
    def can_change(self) -> bool:
        """Whether its name may stand for another image tomorrow."""
        return not self.path and not re.search(r"@sha256:|:sha256\.", self.source)


def default_base(target: Target) -> str:
    """Return the base with the oldest glibc that suits the target."""
    for glibc, base in _DEFAULTS.items():
        if numbers(target.glibc) <= numbers(glibc):
            return base
    raise BadInput(f"no default base image has glibc {target.glibc}", hint="name one with --base")


def image_name(text: str, option: str) -> str:
    """Return the text of an option if it is an image's name, and otherwise refuse it."""
    if not IMAGE_NAME.fullmatch(text):
        raise BadInput(
            f"{text!r} is not the name of an image", hint=f"write it like {option} site/name:tag"
        )
    return text


def parse_base(text: str, locate: Callable[[str], Path], *, takes_directories: bool) -> BaseImage:
    """Parse the name of a base. `locate` turns a relative path into an absolute one.

    With `takes_directories`, a bare name means the directory of that name if there is one.
    """
    transport, _, rest = text.partition(":")
    if transport in REGISTRY_TRANSPORTS and rest.startswith("//"):
        return BaseImage(transport, image_name(rest[2:], "--base"))
    if transport == "docker-daemon" and rest:
        return BaseImage(transport, image_name(rest, "--base"))
    if transport in ARCHIVE_TRANSPORTS and rest:
        # Builders run in the context's directory, so a relative path would lead nowhere.
        file, colon, reference = rest.partition(":")
        path = _existing(locate(file))
        return BaseImage(transport, f"{path}{colon}{reference}", path)
    path = locate(text)
    if is_path_of_base(text) or path.is_file() or (text and takes_directories and path.is_dir()):
        return BaseImage(LOCAL_IMAGE, str(_existing(path)), path)
    return BaseImage("docker", image_name(text, "--base"))


def _existing(path: Path) -> Path:
    if not path.exists():
        raise BadInput(f"the base image {path} does not exist")
    return path


def stated_architecture(base: BaseImage) -> str | None:
    """Return the architecture that an archive of one image says it has, if it can be read.

    Builders refuse a foreign one obscurely.
    """
    if base.transport not in ("docker-archive", "oci-archive") or not base.path:
        return None
    try:
        with tarfile.open(base.path) as archive:
            return str(_configuration(archive, base.transport)["architecture"])
    except (tarfile.TarError, OSError, LookupError, TypeError, ValueError):
        return None


def _configuration(archive: tarfile.TarFile, transport: str) -> Any:
    """Return the configuration of an archive's only image."""

    def read(name: str) -> Any:
        file = archive.extractfile(name)
        return json.load(file) if file else None

    def blob(descriptor: Any) -> Any:
        return read("blobs/" + descriptor["digest"].replace(":", "/"))

    if transport == "docker-archive":
        (image,) = read("manifest.json")
        return read(image["Config"])
    (manifest,) = read("index.json")["manifests"]
    return blob(blob(manifest)["config"])


def check_stated_architecture(base: BaseImage, stated: str | None, target: Target) -> None:
    """Refuse a base whose configuration states another architecture, under its OCI name."""
    if stated and stated != OCI_ARCHES[target.arch]:
        arch = next((ours for ours, oci in OCI_ARCHES.items() if oci == stated), stated)
        raise misfit(base, [f"it is for {arch}, and the lock is for {target.arch}"])


def misfit(
    base: BaseImage, faults: list[str], hint: str = "choose another with --base"
) -> Unsatisfiable:
    """Return the error for a base that does not fit."""
    return Unsatisfiable(f"the base {base.name} does not fit: {abridge(faults, 5)}", hint=hint)
