"""A lock as a CycloneDX 1.6 bill of materials. It holds no date, so a lock has just one.

The document is written directly: the library's model takes quadratic time over a graph.
"""

import re
import uuid
from functools import cache
from typing import Any
from urllib.parse import quote

from cyclonedx import spdx

from envbuild.export.purls import address, base_purl, distribution_purl, package_purl
from envbuild.export.sbom_facts import ImageFacts
from envbuild.lock.model import Lock, Package
from envbuild.lock.stored import StoredLock
from envbuild.model.specs import spec_name
from envbuild.util.files import json_text
from envbuild.version import VERSION

_Json = dict[str, Any]


def sbom_text(stored: StoredLock, lock: Lock, facts: ImageFacts) -> str:
    """`lock` is the stored one, perhaps with its placeholders filled in."""
    root = _root(stored)
    refs = {package.url: package_purl(package, stored.lock) for package in lock.packages}
    components = [_component(package, refs[package.url], facts) for package in lock.packages]
    graph = {
        refs[package.url]: [refs[n.url] for n in lock.requirements_of(package) if n != package]
        for package in lock.packages
    }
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
            _stated(ref=ref, dependsOn=sorted(set(needs))) for ref, needs in sorted(graph.items())
        ],
    }
    return json_text(document)


def _stated(**fields: Any) -> _Json:
    return {key.replace("_", "-"): value for key, value in fields.items() if value}


def _root(stored: StoredLock) -> _Json:
    return _stated(
        name=stored.stack.name,
        version=stored.variant,
        type="application",
        description=stored.stack.description,
        bom_ref=f"{stored.stack.name}/{stored.variant}",
        properties=[{"name": "envbuild:lock:sha256", "value": stored.sha256}],
    )


def _base(name: str) -> _Json:
    return _stated(
        name=name,
        type="container",
        description="The base image. Its own packages are not listed here.",
        purl=base_purl(name),
        bom_ref=f"base:{name}",
    )


def _top_level(lock: Lock) -> list[Package]:
    """What the recipe names, and then whatever those do not lead to."""
    specs = (*lock.stack.dependencies, *lock.implied)
    top = [lock.conda[name] for name in map(spec_name, specs) if name in lock.conda]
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
    url = quote(address(package.url), safe="%/:?#@!$&'()*+,;=")
    shipped = facts.distributions.get(package.name, {}) if package.manager == "conda" else {}
    return _stated(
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
    purl = distribution_purl(name, version)
    return _stated(
        name=name, version=version, type="library", purl=purl, bom_ref=f"{package_ref}|{purl}"
    )


@cache
def _license(text: str) -> _Json:
    """The expression parser also knows nicknames, such as GPL, that SPDX does not."""
    if known := spdx.fixup_id(text):
        return {"license": {"id": known}}
    terms = set(re.findall(r"[^\s()]+", text)) - {"AND", "OR", "WITH"}
    if all(map(spdx.is_supported_id, terms)) and spdx.is_expression(text):
        return {"expression": text}
    return {"license": {"name": text}}
