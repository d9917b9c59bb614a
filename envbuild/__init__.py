"""Lock, prove and publish ML software stacks on HPC clusters. See docs/reference/python-api.md."""

from importlib import import_module
from typing import TYPE_CHECKING

from envbuild.errors import BadInput as BadInput
from envbuild.errors import CheckFailed as CheckFailed
from envbuild.errors import DownloadFailed as DownloadFailed
from envbuild.errors import EnvbuildError as EnvbuildError
from envbuild.errors import InstallFailed as InstallFailed
from envbuild.errors import Place as Place
from envbuild.errors import Unsatisfiable as Unsatisfiable
from envbuild.report import Reporter as Reporter
from envbuild.version import VERSION

__version__ = VERSION

# Each module's names are loaded on first use, so that every command starts at once.
_LAZY = {
    "api": ["Workspace"],
    "audit.database": ["DamagedRecord"],
    "audit.findings": ["Finding", "NotCovered"],
    "importers.draft": ["Note", "Outcome"],
    "lock.diff": ["Change", "ChangeKind"],
    "operations.audit": ["Audited"],
    "operations.catalog": ["Catalog"],
    "operations.create": ["CreateStatus", "Created"],
    "operations.diff": ["DiffStatus", "LockDiff"],
    "operations.export": ["Exported"],
    "operations.extend": ["ExtendStatus", "Extended"],
    "operations.gc": ["Collected", "Spared"],
    "operations.hold": ["Held"],
    "operations.image_install": ["Imaged"],
    "operations.import_file": ["Imported"],
    "operations.job": ["Job"],
    "operations.list_published": ["Published"],
    "operations.listing": ["ListedGeneration", "ListedLock", "ListedRecipe", "LockState"],
    "operations.lock_tasks": ["LockStatus", "Locked"],
    "operations.matrix": ["Cell", "CellStatus"],
    "operations.mirror": ["Mirrored"],
    "operations.probe": ["Probed"],
    "operations.publish": ["Promoted"],
    "operations.releases": ["Release", "ReleaseBuild"],
    "operations.retire": ["Retired"],
    "operations.rollback": ["RolledBack"],
    "operations.search": ["FoundPackage"],
    "operations.sync": ["Action", "SyncAction"],
    "operations.verify": ["Verified"],
    "operations.verify_slurm": ["NodeResult"],
    "verify.results": ["Result", "Status"],
}

if TYPE_CHECKING:
    from envbuild.api import Workspace as Workspace
    from envbuild.audit.database import DamagedRecord as DamagedRecord
    from envbuild.audit.findings import Finding as Finding
    from envbuild.audit.findings import NotCovered as NotCovered
    from envbuild.importers.draft import Note as Note
    from envbuild.importers.draft import Outcome as Outcome
    from envbuild.lock.diff import Change as Change
    from envbuild.lock.diff import ChangeKind as ChangeKind
    from envbuild.operations.audit import Audited as Audited
    from envbuild.operations.catalog import Catalog as Catalog
    from envbuild.operations.create import Created as Created
    from envbuild.operations.create import CreateStatus as CreateStatus
    from envbuild.operations.diff import DiffStatus as DiffStatus
    from envbuild.operations.diff import LockDiff as LockDiff
    from envbuild.operations.export import Exported as Exported
    from envbuild.operations.extend import Extended as Extended
    from envbuild.operations.extend import ExtendStatus as ExtendStatus
    from envbuild.operations.gc import Collected as Collected
    from envbuild.operations.gc import Spared as Spared
    from envbuild.operations.hold import Held as Held
    from envbuild.operations.image_install import Imaged as Imaged
    from envbuild.operations.import_file import Imported as Imported
    from envbuild.operations.job import Job as Job
    from envbuild.operations.list_published import Published as Published
    from envbuild.operations.listing import ListedGeneration as ListedGeneration
    from envbuild.operations.listing import ListedLock as ListedLock
    from envbuild.operations.listing import ListedRecipe as ListedRecipe
    from envbuild.operations.listing import LockState as LockState
    from envbuild.operations.lock_tasks import Locked as Locked
    from envbuild.operations.lock_tasks import LockStatus as LockStatus
    from envbuild.operations.matrix import Cell as Cell
    from envbuild.operations.matrix import CellStatus as CellStatus
    from envbuild.operations.mirror import Mirrored as Mirrored
    from envbuild.operations.probe import Probed as Probed
    from envbuild.operations.publish import Promoted as Promoted
    from envbuild.operations.releases import Release as Release
    from envbuild.operations.releases import ReleaseBuild as ReleaseBuild
    from envbuild.operations.retire import Retired as Retired
    from envbuild.operations.rollback import RolledBack as RolledBack
    from envbuild.operations.search import FoundPackage as FoundPackage
    from envbuild.operations.sync import Action as Action
    from envbuild.operations.sync import SyncAction as SyncAction
    from envbuild.operations.verify import Verified as Verified
    from envbuild.operations.verify_slurm import NodeResult as NodeResult
    from envbuild.verify.results import Result as Result
    from envbuild.verify.results import Status as Status
else:
    # Type checkers cannot read a computed list. They go by the imports of `X as X` instead.
    __all__ = [
        *("BadInput", "CheckFailed", "DownloadFailed", "EnvbuildError"),
        *("InstallFailed", "Place", "Unsatisfiable", "Reporter", "__version__"),
        *(name for names in _LAZY.values() for name in names),
    ]

    def __getattr__(name: str) -> object:
        for module, names in _LAZY.items():
            if name in names:
                return getattr(import_module(f"envbuild.{module}"), name)
        raise AttributeError(f"module 'envbuild' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
