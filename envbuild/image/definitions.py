"""The text of a Containerfile and of an Apptainer definition."""

import re
from dataclasses import dataclass
from pathlib import Path

from envbuild.errors import BadInput
from envbuild.image.tree import ENTRY_SCRIPT, SBOM_FILE
from envbuild.lock.stored import StoredLock
from envbuild.model.target import Target
from envbuild.prefix import FINISH_SCRIPT
from envbuild.util.versions import numbers
from envbuild.version import VERSION

HEADER = "# Written by `envbuild image`, which replaces it."
TREE_FILE = "rootfs.tar"
DEFINITION_FILES = {"containerfile": "Containerfile", "apptainer": "apptainer.def"}
PLATFORMS = {"x86_64": "linux/amd64", "ppc64le": "linux/ppc64le", "aarch64": "linux/arm64"}

# By the glibc that they have. Each is published for all three architectures.
_BASES = {"2.28": "almalinux:8", "2.34": "almalinux:9", "2.39": "almalinux:10"}
_REGISTRY_AGENTS = ("docker", "oras", "library")
_ARCHIVE_AGENTS = ("docker-archive", "docker-daemon", "oci-archive", "oci")
_IMAGE_NAME = re.compile(r"\w[\w./:@-]*", re.A)


@dataclass(frozen=True, kw_only=True)
class Contents:
    """`finishes` says whether the build runs the steps that need the target's architecture."""

    stored: StoredLock
    runtime_prefix: str
    finishes: bool

    @property
    def labels(self) -> dict[str, str]:
        return {
            "org.opencontainers.image.title": self.stored.stack.name,
            "org.envbuild.variant": self.stored.variant,
            "org.envbuild.lock.sha256": self.stored.sha256,
            "org.envbuild.prefix": self.runtime_prefix,
            "org.envbuild.sbom": f"{self.runtime_prefix}/{SBOM_FILE}",
            "org.envbuild.version": VERSION,
        }


def default_base(target: Target) -> str:
    for glibc, base in _BASES.items():
        if numbers(target.glibc) <= numbers(glibc):
            return base
    raise BadInput(f"no default base image has glibc {target.glibc}", hint="name one with --base")


def image_name(text: str, option: str) -> str:
    if not _IMAGE_NAME.fullmatch(text):
        raise BadInput(
            f"{text!r} is not the name of an image", hint=f"write it like {option} site/name:tag"
        )
    return text


def containerfile_start(base: str, target: Target) -> list[str]:
    name = image_name(base.removeprefix("docker://"), "--base")
    return [HEADER, f"FROM --platform={PLATFORMS[target.arch]} {name}"]


def apptainer_start(base: str, as_path: Path) -> list[str]:
    """`as_path` is where `base` leads if it is a local image."""
    agent, _, rest = base.partition(":")
    if agent in _REGISTRY_AGENTS and rest.startswith("//"):
        source = image_name(rest[2:], "--base")
    elif agent in _ARCHIVE_AGENTS and rest:
        source = rest
    elif as_path.exists():
        agent, source = "localimage", str(as_path)
    elif base.startswith(("/", ".", "~")) or base.endswith(".sif"):
        raise BadInput(f"the base image {as_path} does not exist")
    else:
        agent, source = "docker", image_name(base, "--base")
    if not source.isprintable() or re.search(r"#|\{\{|\\", source):
        raise BadInput(
            f"an Apptainer definition cannot name {source!r}",
            hint="use a path with no '#', '{{', backslash or control character",
        )
    return [HEADER, f"Bootstrap: {agent}", f"From: {source}"]


def containerfile_text(start: list[str], contents: Contents) -> str:
    prefix = contents.runtime_prefix
    lines = [*start, f"ADD {TREE_FILE} /"]
    lines += [f'RUN ["{prefix}/{FINISH_SCRIPT}"]'] if contents.finishes else []
    labels = " \\\n      ".join(f'{name}="{value}"' for name, value in contents.labels.items())
    lines += [
        f"LABEL {labels}",
        "# For runtimes that skip the entry point, which does the whole activation.",
        f"ENV PATH={prefix}/bin:$PATH",
        f'ENTRYPOINT ["{prefix}/{ENTRY_SCRIPT}"]',
    ]
    return "\n".join(lines) + "\n"


def apptainer_text(start: list[str], contents: Contents) -> str:
    prefix = contents.runtime_prefix
    sections = {
        # %files would follow symbolic links, and %post would need the target's architecture.
        "setup": ["umask 022", f'tar -xpf {TREE_FILE} --no-same-owner -C "$APPTAINER_ROOTFS"'],
        "post": [f"{prefix}/{FINISH_SCRIPT}"] if contents.finishes else [],
        "environment": [f"export ENVBUILD_PREFIX={prefix}", f". {prefix}/activate.sh"],
        "runscript": ["[ $# -gt 0 ] || set -- /bin/sh", 'exec "$@"'],
        "labels": [f"{name} {value}" for name, value in contents.labels.items()],
    }
    lines = list(start)
    for name, body in sections.items():
        lines += ["", f"%{name}", *(f"    {line}" for line in body)] if body else []
    return "\n".join(lines) + "\n"
