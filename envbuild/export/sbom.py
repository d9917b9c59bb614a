"""A lock as a CycloneDX 1.6 bill of materials. It holds no date, so a lock has just one.

The document is written directly: CycloneDX's own library takes quadratic time over a graph, so it
only checks the schema in tests.
"""

import os
import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from threading import Event
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from packageurl import PackageURL
from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from envbuild.config.channels import plain_name
from envbuild.errors import DownloadFailed, abridge
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.packages import package_locations
from envbuild.lock.model import PYPI_LAYOUT, Lock, Package
from envbuild.lock.stored import StoredLock
from envbuild.model.image import ARCHIVE_TRANSPORTS, is_path_of_base
from envbuild.util import urls
from envbuild.util.files import json_text
from envbuild.util.urls import Location
from envbuild.version import VERSION

_Json = dict[str, Any]
# For each conda package, the versions of the distributions that it ships, by their names.
Distributions = dict[str, dict[str, str]]


class ImageFacts(NamedTuple):
    """What a bill of materials says besides the lock. An image records this.

    `base` is None for an archive. `checks` names the runtime checks that an image carries.
    """

    distributions: Distributions
    base: str | None = None
    checks: tuple[str, ...] = ()


def facts_of_lock(fetcher: Fetcher, lock: Lock) -> ImageFacts:
    """Return the facts that an image of this lock would record, with its `image.base` as named."""
    return ImageFacts(shipped_distributions(fetcher, lock), _declared_base(lock))


def _declared_base(lock: Lock) -> str | None:
    """Return the name that an image of this lock would give its `image.base`."""
    if not (base := lock.stack.image.base):
        return None
    transport, _, rest = base.partition(":")
    if rest.startswith("//"):
        return rest[2:]
    if transport in ARCHIVE_TRANSPORTS:
        return os.path.basename(rest)
    return os.path.basename(base) if is_path_of_base(base) else base


def shipped_distributions(fetcher: Fetcher, lock: Lock) -> Distributions:
    """Return the Python distributions in each conda package, from the cache or its archive.

    An outage is an error, since a scanner would pass the shorter list. An archive that is gone, or
    is not cached when offline, is only reported.
    """
    from envbuild.fetch.listing import distributions

    if "python" not in lock.conda:
        return {}
    outage = Event()

    def read(package: Package) -> dict[str, str] | None:
        # After one failure, waiting for each of the other packages would take hours.
        source = replace(fetcher, offline=True) if outage.is_set() else fetcher
        try:
            return distributions(source, package, package_locations(source, lock, package))
        except DownloadFailed:
            outage.set()
            if source.offline:
                return None
            raise

    with ThreadPoolExecutor(8) as pool:
        found = dict(zip(lock.conda, pool.map(read, lock.conda.values()), strict=True))
    if unread := sorted(name for name, shipped in found.items() if shipped is None):
        fetcher.reporter.warning(
            f"the SBOM lacks the Python distributions of {abridge(unread)}, "
            "whose archives cannot be had"
        )
    return {name: shipped for name, shipped in found.items() if shipped}


def sbom_text(stored: StoredLock, lock: Lock, facts: ImageFacts) -> str:
    """Return the document. `lock` is the stored one, perhaps with its placeholders filled in."""
    root = _root(stored)
    refs = {package.url: _package_purl(package, stored.lock) for package in lock.packages}
    components = [_component(package, refs[package.url], facts) for package in lock.packages]
    graph = {}
    for package in lock.packages:
        needed = lock.requirements_of(package)
        graph[refs[package.url]] = [refs[each.url] for each in needed if each != package]
    graph[root["bom-ref"]] = [refs[package.url] for package in _top_level(lock)]
    if facts.base:
        components.append(_base(facts.base))
        graph[root["bom-ref"]].append(components[-1]["bom-ref"])
    identity = stored.sha256 + (facts.base or "")
    tool = {"name": "envbuild", "version": VERSION, "type": "application"}
    document = {
        "$schema": "http://cyclonedx.org/schema/bom-1.6.schema.json",
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": uuid.uuid5(uuid.NAMESPACE_OID, identity).urn,
        "version": 1,
        "metadata": {"component": root, "tools": {"components": [tool]}},
        "components": sorted(components, key=lambda each: (each["name"], each["bom-ref"])),
        "dependencies": [
            _without_empty(ref=ref, dependsOn=sorted(set(needs)))
            for ref, needs in sorted(graph.items())
        ],
    }
    return json_text(document)


def _without_empty(**fields: Any) -> _Json:
    """Return a JSON object of the fields that have a value, with `-` for `_` in their names."""
    return {key.replace("_", "-"): value for key, value in fields.items() if value}


def _root(stored: StoredLock) -> _Json:
    return _without_empty(
        name=stored.stack.name,
        version=stored.variant.text,
        type="application",
        description=stored.stack.description,
        bom_ref=f"{stored.stack.name}/{stored.variant}",
        properties=[{"name": "envbuild:lock:sha256", "value": stored.sha256}],
    )


def _base(name: str) -> _Json:
    return _without_empty(
        name=name,
        type="container",
        description="The base image. Its own packages are not listed here.",
        purl=_base_purl(name),
        bom_ref=f"base:{name}",
    )


def _top_level(lock: Lock) -> list[Package]:
    """Return the packages that the recipe names, and then whatever those do not lead to."""
    top = [lock.conda[spec.name] for spec in lock.requested if spec.name in lock.conda]
    reached: set[str] = set()

    def reach(start: Package) -> None:
        pending = [start]
        while pending:
            if (package := pending.pop()).url not in reached:
                reached.add(package.url)
                pending += lock.requirements_of(package)

    for package in top:
        reach(package)
    by_name = sorted(lock.packages, key=lambda package: (package.manager, package.name))
    for package in reversed(lock.in_dependency_order(by_name)):
        if package.url not in reached:
            top.append(package)
            reach(package)
    return top


def _component(package: Package, purl: str, facts: ImageFacts) -> _Json:
    hashes = {"MD5": package.md5, "SHA-256": package.sha256}
    url = quote(_address(package.url), safe="%/:?#@!$&'()*+,;=")
    shipped = facts.distributions.get(package.name, {}) if package.manager == "conda" else {}
    return _without_empty(
        name=package.name,
        version=package.version,
        type="library",
        scope="required",
        purl=purl,
        bom_ref=purl,
        hashes=[{"alg": name, "content": value} for name, value in hashes.items() if value],
        licenses=package.license and [_license(package.license)],
        externalReferences=url
        and [{"type": "vcs" if package.commit else "distribution", "url": url}],
        components=[_distribution(package, purl, *each) for each in sorted(shipped.items())],
    )


def _distribution(package: Package, package_ref: str, name: str, version: str) -> _Json:
    # Packages that were built outside git often call themselves 0.0.0, which no advisory matches.
    version = package.version if re.fullmatch(r"0(\.0)*", version) else version
    purl = _distribution_purl(name, version)
    return _without_empty(
        name=name, version=version, type="library", purl=purl, bom_ref=f"{package_ref}|{purl}"
    )


@cache
def _license(text: str) -> _Json:
    """Return a licence as an SPDX identifier, as an expression of those, or else as a name."""
    if known := _spdx_id(text):
        return {"license": {"id": known}}
    terms = set(re.findall(r"[^\s()]+", text)) - {"AND", "OR", "WITH"}
    if all(_spdx_id(term) == term for term in terms) and _spdx_expression(text):
        return {"expression": text}
    return {"license": {"name": text}}


def _spdx_id(text: str) -> str | None:
    """Return the identifier of a licence or an exception, in SPDX's own case, if it has one."""
    # An expression may also hold a LicenseRef, or add + to any licence. Those are no identifiers.
    if not re.fullmatch(r"(?!licenseref-)[\w.-]+|l?gpl-[\d.]+\+", text, re.I):
        return None
    expression = _spdx_expression(text) or _spdx_expression(f"MIT WITH {text}")
    return expression and expression.split()[-1]


def _spdx_expression(text: str) -> str | None:
    try:
        return canonicalize_license_expression(text)
    except InvalidLicenseExpression:
        return None


def _package_purl(package: Package, lock: Lock) -> str:
    """Return the package URL by which scanners match a package.

    One with no source means the default channel's or index's. `lock` is the stored one, which has
    no source to name if it is portable.
    """
    if package.manager == "conda":
        qualifiers = {
            "build": package.build,
            "channel": plain_name(package.channel),
            "subdir": package.subdir,
            "type": "conda" if package.filename.endswith(".conda") else "tar.bz2",
        }
    elif package.commit:
        qualifiers = {"vcs_url": _address(package.url)}
    else:
        qualifiers = {"file_name": package.filename}
    if not lock.portable and not package.commit:
        qualifiers["repository_url"] = _address(_repository(package, lock))
    kind = "conda" if package.manager == "conda" else "pypi"
    stated = {key: value for key, value in qualifiers.items() if value}
    return str(PackageURL(kind, None, package.name, package.version or None, stated))


def _distribution_purl(name: str, version: str) -> str:
    """Return PyPI's purl, since a conda build is matched against the advisories for that."""
    return str(PackageURL("pypi", None, name, version))


def _base_purl(name: str) -> str | None:
    """Return the OCI purl of a base image. A name with no digest has none."""
    found = re.fullmatch(r"(.+?)(?::([\w.-]+))?@(sha256:\w+)", name)
    if not found:
        return None
    repository, tag, digest = found.groups()
    qualifiers = {"repository_url": repository} | ({"tag": tag} if tag else {})
    return str(PackageURL("oci", None, repository.rpartition("/")[2], digest, qualifiers))


def _address(url: str) -> str:
    """Return a URL without its credentials, or "" if a placeholder keeps it from being one."""
    anonymous = Location(url).anonymous
    return "" if urls.VARIABLE.search(anonymous) else anonymous


def _repository(package: Package, lock: Lock) -> str:
    """Return the channel or index that a package came from.

    A lock does not record a wheel's index: that is the recipe's on its host, or else its folder.
    """
    if package.manager == "conda":
        return lock.channels.get(package.channel) or package.url.rsplit("/", 2)[0]
    url = Location(package.url).anonymous
    for line in lock.stack.pip.options("--index-url", "--extra-index-url"):
        if urlsplit(index := Location(line.value).anonymous).netloc == urlsplit(url).netloc:
            return index
    layout = PYPI_LAYOUT.search(url)
    return url[: layout.start()] if layout else re.split("[?#]", url)[0].rpartition("/")[0]
