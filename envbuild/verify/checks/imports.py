"""The `imports` check: each framework and each of the recipe's `checks.imports`."""

import re
from collections.abc import Iterator

from envbuild.verify.check import Check, Inspection
from envbuild.verify.python_imports import PythonImports
from envbuild.verify.results import Result, Status

_NUMPY_MISMATCH = re.compile(
    r"module 'numpy' has no attribute|compiled (using|against) (NumPy|API)"
    r"|numpy\.dtype size changed|numpy\.core\.\w+ failed to import"
)


def check_imports(inspection: Inspection) -> Iterator[Result]:
    subject, runner = inspection.subject, inspection.runner
    for module in subject.modules_to_import:
        what = f"import {module}"
        if not runner.has_python:
            message = f"{what}: the environment has no Python"
            result = Result("imports", Status.FAILED, message, "add python to the recipe", module)
            yield (
                result
                if module in subject.checks.imports
                else result._replace(status=Status.SKIPPED)
            )
            continue
        outcome = runner.import_module(module)
        remedy = f"pin versions that work together, or add what {module} lacks, in the recipe"
        if _NUMPY_MISMATCH.search(outcome.output):
            remedy = f"pin the older numpy that {module} was built for, in the recipe"
        result = runner.judge(outcome, "imports", what, remedy, module)
        is_failure = result.status is Status.FAILED
        yield result._replace(owner=_owner(inspection, module)) if is_failure else result


def _owner(inspection: Inspection, module: str) -> str:
    imports = PythonImports(inspection.subject)
    file = imports.find(module) or imports.find(module.partition(".")[0])
    return (
        inspection.inventory.owner(str(file.relative_to(inspection.subject.path))) if file else ""
    )


CHECK = Check(check_imports, lambda subject: subject.modules_to_import, is_runtime=True, rank=110)
