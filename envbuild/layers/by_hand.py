"""What a plain `pip install` put in a layer. It is in no lock, and must outlive each change."""

import os
import shutil
from collections.abc import Iterator
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import abridge
from envbuild.install.relocate import relocated_text, write_hashed
from envbuild.lock.model import Lock
from envbuild.model.requirements import canonical_name
from envbuild.prefix import Prefix
from envbuild.report import Reporter


class Installed(NamedTuple):
    """Paths are relative to the generation."""

    name: str
    version: str
    site_packages: str
    files: list[str]


def installed_by_hand(generation: Prefix) -> list[Installed]:
    owned = {path for record in generation.conda_records() for path in record.get("files", ())}
    owned |= generation.record.pip_files.keys()
    return [each for record, each in _distributions(generation.path) if record not in owned]


def _distributions(generation: Path) -> Iterator[tuple[str, Installed]]:
    for record in sorted(generation.glob("lib/*/site-packages/*.dist-info/RECORD")):
        found, home = PathDistribution(record.parent), record.parents[1].relative_to(generation)
        paths = (os.path.normpath(home / str(file)) for file in found.files or ())
        files = [path for path in paths if not path.startswith("..") and not path.endswith(".pyc")]
        name = canonical_name(found.metadata["Name"] or "")
        yield str(record.relative_to(generation)), Installed(name, found.version, str(home), files)


def carry_over(reporter: Reporter, old: Prefix, new: Prefix, lock: Lock) -> None:
    """Call it before any directory of the base is linked, so that nothing is written there."""
    present = {each.name for _, each in _distributions(new.path)}
    kept, left = [], []
    for each in installed_by_hand(old):
        label = f"{each.name}=={each.version}"
        if each.name in present:
            reporter.notice(f"the lock's {each.name} replaces {label}, which pip had installed")
        elif not (new.path / each.site_packages).is_dir():
            left.append(label)
        else:
            kept.append(label)
            for path in each.files:
                _copy(old.path, new.path, path)
    if kept:
        reporter.notice(f"kept what pip installed, which only --pip would lock: {abridge(kept)}")
    if left:
        reporter.warning(
            f"the base has {lock.conda.get('python', 'no Python')} now, so install again what pip "
            f"had installed in {old.path}: {' '.join(left)}"
        )


def _copy(old: Path, new: Path, path: str) -> None:
    source, target = old / path, new / path
    if not source.is_file() or (target.exists() and not target.is_symlink()):
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    with source.open("rb") as file:
        is_script = path.startswith("bin/") and file.read(2) == b"#!"
    if is_script:
        text = relocated_text(str(source), os.fsencode(old), os.fsencode(new))
        write_hashed(str(target), text, 0o755)
    else:
        shutil.copy2(source, target)
