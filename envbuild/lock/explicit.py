"""conda's `@EXPLICIT` files: one package URL a line."""

import re

from envbuild.errors import BadInput, Place
from envbuild.lock.condalock import checked, conda_package
from envbuild.lock.model import Package
from envbuild.util import urls


def is_explicit(text: str) -> bool:
    return bool(re.search(r"^\s*@EXPLICIT\s*$", text, re.M | re.I))


def stated_platform(text: str) -> str | None:
    found = re.search(r"^\s*#\s*platform:\s*(\S+)", text, re.M | re.I)
    return found[1].lower() if found else None


def parse_explicit(text: str, file: str) -> list[Package]:
    urls.refuse_broken_lines(text, file)
    packages: dict[tuple[str, str], Package] = {}

    def add(package: Package, place: Place) -> None:
        if packages.setdefault((package.manager, package.name), package).url != package.url:
            raise BadInput(f"{package.name} is listed twice", place=place, hint="remove one line")

    for number, raw in enumerate(text.split("\n"), 1):
        line, place = raw.strip(), Place(file, number)
        if pip := re.fullmatch(r"# pip (\S+) @ (\S+?)(?:#sha256=(\w+))?", line):
            add(checked(Package(pip[1], "", "pip", pip[2], {}, pip[3]), place), place)
        elif line and not line.startswith("#") and line.upper() != "@EXPLICIT":
            url, _, fragment = line.partition("#")
            digest = re.sub("^(sha256|md5)[:=]", "", fragment.lower()) or None
            package = conda_package(f"file://{url}" if url.startswith("/") else url, place)
            is_long = len(digest or "") == 64
            hashed = package._replace(sha256=digest) if is_long else package._replace(md5=digest)
            add(checked(hashed, place), place)
    return list(packages.values())
