"""Indexes with a directory for each accelerator, as PyTorch's has."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from envbuild.errors import DownloadFailed, NoFittingBuild
from envbuild.fetch.project_pages import ProjectPages
from envbuild.fetch.python_indexes import ACCELERATOR, PythonIndex
from envbuild.knowledge.accelerators import XPU, Accelerator, Vendor, maker_of
from envbuild.knowledge.gpu_wheels import TORCH, tagged_for
from envbuild.model.stack import Stack
from envbuild.util.urls import Location
from envbuild.util.versions import numbers

# The major versions that are tried where a server lists no directories.
_MAJORS = {Vendor.NVIDIA: range(10, 15), Vendor.AMD: range(5, 12)}


def require_directory(
    pages: ProjectPages, index: PythonIndex, template: Location, stack: Stack, name: str
) -> None:
    """Refuse a variant for which an index has no directory, and name those that it has.

    `template` is the index's URL with `{accelerator}` in it, and `name` what is asked of it.
    """
    wanted, vendor = stack.accelerator, stack.target.vendor
    if stack.follows_wheels and not wanted.is_gpu and stack.target.gpus and vendor:
        wanted = Accelerator(vendor)
        fault = (
            f"{template} has a directory for each accelerator, and {stack.name} states none for "
            f"the {maker_of(vendor)} GPUs of {stack.target.label}"
        )
    elif _exists(pages, index, name):
        return
    else:
        fault = f"the index {template} has no directory {wanted.wheel_tag}"
    found = _present(pages, template, wanted.vendor, name)
    own = [each for each in found if each.vendor is wanted.vendor]
    if own:
        hint = f"it has {', '.join(map(str, own))}: state one, as `{own[-1].setting}`"
    else:
        hint = f"it has {', '.join(map(str, found))}" if found else "check its URL"
    raise NoFittingBuild(fault, hint=hint)


def _exists(pages: ProjectPages, index: PythonIndex, name: str) -> bool:
    """Return whether an index is there. Not every server has a page for its top."""
    if index.location.is_local:
        return pages.folders(index.location) is not None
    if pages.files(index, name) or pages.folders(index.location) is not None:
        return True
    return bool(pages.files(index, TORCH.core))


def _present(
    pages: ProjectPages, template: Location, vendor: Vendor, name: str
) -> list[Accelerator]:
    """Return the accelerators that have a directory, as the server lists them or else by trial."""
    parent = Location(ACCELERATOR.split(template.text)[0].rpartition("/")[0])
    listed = [x for x in pages.folders(parent) or () if re.fullmatch(r"cpu|xpu|(cu|rocm)[\d.]+", x)]
    if listed:
        found = {
            tagged_for(f"+{x}") if x.startswith("cu") else Accelerator.parse(x) for x in listed
        }
        return sorted(filter(None, found), key=lambda each: (each.key, numbers(each.version)))

    def is_there(accelerator: Accelerator) -> bool:
        index = PythonIndex(Location(ACCELERATOR.sub(accelerator.wheel_tag, template.text)))
        with suppress(DownloadFailed):
            return bool(pages.files(index, name))
        return False

    versions = [f"{major}.{minor}" for major in _MAJORS.get(vendor, ()) for minor in range(10)]
    tried = [*(Accelerator(vendor, version) for version in versions), XPU, Accelerator()]
    with ThreadPoolExecutor(8) as pool:
        return [each for each, there in zip(tried, pool.map(is_there, tried), strict=True) if there]
