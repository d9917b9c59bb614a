"""The base of a container, as `--base` or `image.base` names it."""

import json
import re
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from envbuild.errors import BadInput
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


class Base(NamedTuple):
    """`transport` is Apptainer's word for how it is had. A local base has a `path`."""

    transport: str
    source: str
    path: Path | None = None

    @property
    def name(self) -> str:
        """For labels and the SBOM, which should not depend on where the workspace lies."""
        return self.source.removeprefix(f"{self.path.parent}/") if self.path else self.source

    @property
    def can_change(self) -> bool:
        """Whether its name may stand for another image tomorrow."""
        return not self.path and not re.search(r"@sha256:|:sha256\.", self.source)


def default_base(target: Target) -> str:
    for glibc, base in _DEFAULTS.items():
        if numbers(target.glibc) <= numbers(glibc):
            return base
    raise BadInput(f"no default base image has glibc {target.glibc}", hint="name one with --base")


def image_name(text: str, option: str) -> str:
    if not IMAGE_NAME.fullmatch(text):
        raise BadInput(
            f"{text!r} is not the name of an image", hint=f"write it like {option} site/name:tag"
        )
    return text


def parse_base(text: str, locate: Callable[[str], Path], *, takes_directories: bool) -> Base:
    """With `takes_directories`, a bare name means the directory of that name if there is one."""
    transport, _, rest = text.partition(":")
    if transport in REGISTRY_TRANSPORTS and rest.startswith("//"):
        return Base(transport, image_name(rest[2:], "--base"))
    if transport == "docker-daemon" and rest:
        return Base(transport, image_name(rest, "--base"))
    if transport in ARCHIVE_TRANSPORTS and rest:
        # Builders run in the context's directory, so a relative path would lead nowhere.
        file, colon, reference = rest.partition(":")
        path = _existing(locate(file))
        return Base(transport, f"{path}{colon}{reference}", path)
    path = locate(text)
    if is_path_of_base(text) or path.is_file() or (text and takes_directories and path.is_dir()):
        return Base(LOCAL_IMAGE, str(_existing(path)), path)
    return Base("docker", image_name(text, "--base"))


def _existing(path: Path) -> Path:
    if not path.exists():
        raise BadInput(f"the base image {path} does not exist")
    return path


def stated_architecture(base: Base) -> str | None:
    """What an archive of one image says of itself. Builders refuse a foreign one obscurely."""
    if base.transport not in ("docker-archive", "oci-archive") or not base.path:
        return None
    try:
        with tarfile.open(base.path) as archive:
            return str(_configuration(archive, base.transport)["architecture"])
    except (tarfile.TarError, OSError, LookupError, TypeError, ValueError):
        return None


def _configuration(archive: tarfile.TarFile, transport: str) -> Any:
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
