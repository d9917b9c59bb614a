"""Dotted versions as numbers."""

import re


def numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", version))


def minor_version(version: str) -> str:
    return ".".join(re.findall(r"\d+", version)[:2])
