"""Package URLs, by which scanners match a component. Without a source they mean the default one."""

import re
from urllib.parse import urlsplit

from packageurl import PackageURL

from envbuild.config.channels import plain_name
from envbuild.lock.model import PYPI_LAYOUT, Lock, Package
from envbuild.util import urls

_INDEX_OPTION = re.compile(r"(?:-i|--index-url|--extra-index-url)[ =](\S+)")


def package_purl(package: Package, lock: Lock) -> str:
    """`lock` is the stored one. If it is portable, it has no source to name."""
    if package.manager == "conda":
        qualifiers = {
            "build": package.build,
            "channel": plain_name(package.channel),
            "subdir": package.subdir,
            "type": "conda" if package.filename.endswith(".conda") else "tar.bz2",
        }
    elif package.commit:
        qualifiers = {"vcs_url": address(package.url)}
    else:
        qualifiers = {"file_name": package.filename}
    if not lock.portable and not package.commit:
        qualifiers["repository_url"] = address(_repository(package, lock))
    kind = "conda" if package.manager == "conda" else "pypi"
    stated = {key: value for key, value in qualifiers.items() if value}
    return str(PackageURL(kind, None, package.name, package.version or None, stated))


def distribution_purl(name: str, version: str) -> str:
    """A conda build of a distribution is matched against the advisories for PyPI's."""
    return str(PackageURL("pypi", None, name, version))


def base_purl(name: str) -> str | None:
    """An OCI purl is defined by its digest, so a name with none has no purl."""
    found = re.fullmatch(r"(.+?)(?::([\w.-]+))?@(sha256:\w+)", name)
    if not found:
        return None
    repository, tag, digest = found.groups()
    qualifiers = {"repository_url": repository} | ({"tag": tag} if tag else {})
    return str(PackageURL("oci", None, repository.rpartition("/")[2], digest, qualifiers))


def address(url: str) -> str:
    """The URL with no credentials, or nothing where a placeholder keeps it from being one."""
    anonymous = urls.anonymous(url)
    return "" if urls.VARIABLE.search(anonymous) else anonymous


def _repository(package: Package, lock: Lock) -> str:
    """A lock does not record a wheel's index: that is the recipe's on its host, or its folder."""
    if package.manager == "conda":
        return lock.channels.get(package.channel) or package.url.rsplit("/", 2)[0]
    url = urls.anonymous(package.url)
    for option in filter(None, map(_INDEX_OPTION.match, lock.stack.pip)):
        if urlsplit(index := urls.anonymous(option[1])).netloc == urlsplit(url).netloc:
            return index
    layout = PYPI_LAYOUT.search(url)
    return url[: layout.start()] if layout else re.split("[?#]", url)[0].rpartition("/")[0]
