"""A lock as a CycloneDX 1.6 bill of materials. It holds no date, so a lock has just one."""

import uuid

from cyclonedx.contrib.license.factories import LicenseFactory
from cyclonedx.model import (
    ExternalReference,
    ExternalReferenceType,
    HashAlgorithm,
    HashType,
    Property,
    XsUri,
)
from cyclonedx.model.bom import Bom
from cyclonedx.model.component import Component, ComponentScope, ComponentType
from cyclonedx.output.json import JsonV1Dot6
from packageurl import PackageURL

from envbuild.config.channels import plain_name
from envbuild.lock.model import Lock, Package
from envbuild.lock.stored import StoredLock
from envbuild.model.specs import spec_name
from envbuild.util import urls
from envbuild.version import VERSION


def sbom_text(stored: StoredLock, lock: Lock) -> str:
    """`lock` is the stored one, perhaps with its placeholders filled in."""
    root = Component(
        name=stored.stack.name,
        version=stored.variant,
        type=ComponentType.APPLICATION,
        description=stored.stack.description or None,
        bom_ref=f"{stored.stack.name}/{stored.variant}",
        properties=[Property(name="envbuild:lock:sha256", value=stored.sha256)],
    )
    bom = Bom(serial_number=uuid.uuid5(uuid.NAMESPACE_OID, stored.sha256))
    bom.metadata.timestamp = None  # type: ignore[assignment]
    bom.metadata.component = root
    bom.metadata.tools.components.add(
        Component(name="envbuild", version=VERSION, type=ComponentType.APPLICATION)
    )
    installed = {package.url: _component(package) for package in lock.packages}
    bom.components.update(installed.values())
    for package in lock.packages:
        needs = [installed[need.url] for need in lock.requirements_of(package) if need != package]
        bom.register_dependency(installed[package.url], needs)
    bom.register_dependency(root, [installed[package.url] for package in _top_level(lock)])
    return JsonV1Dot6(bom).output_as_string(indent=1) + "\n"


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


def _component(package: Package) -> Component:
    purl = _purl(package)
    hashes = {HashAlgorithm.SHA_256: package.sha256, HashAlgorithm.MD5: package.md5}
    kind = ExternalReferenceType.VCS if package.commit else ExternalReferenceType.DISTRIBUTION
    address = _address(package)
    return Component(
        name=package.name,
        version=package.version or None,
        type=ComponentType.LIBRARY,
        scope=ComponentScope.REQUIRED,
        purl=purl,
        bom_ref=str(purl),
        hashes=[HashType(alg=name, content=value) for name, value in hashes.items() if value],
        licenses=[LicenseFactory().make_from_string(package.license)] if package.license else [],
        external_references=[ExternalReference(type=kind, url=XsUri(address))] if address else [],
    )


def _purl(package: Package) -> PackageURL:
    if package.manager == "conda":
        qualifiers = {
            "build": package.build,
            "channel": plain_name(package.channel),
            "subdir": package.subdir,
            "type": "conda" if package.filename.endswith(".conda") else "tar.bz2",
        }
    elif package.commit:
        qualifiers = {"vcs_url": _address(package)}
    else:
        qualifiers = {"file_name": package.filename}
    return PackageURL(
        type="conda" if package.manager == "conda" else "pypi",
        name=package.name,
        version=package.version or None,
        qualifiers={key: value for key, value in qualifiers.items() if value},
    )


def _address(package: Package) -> str:
    """The URL with no credentials, or nothing where a placeholder keeps it from being one."""
    address = urls.anonymous(package.url)
    return "" if urls.VARIABLE.search(address) else address
