"""The `tensorrt` check: a note on a warning of TensorFlow's that users ask about."""

import re
from collections.abc import Iterator

from envbuild.verify.check import Check, Inspection
from envbuild.verify.results import Result, Status

_WARNING = re.compile(r"TF-TRT Warning|not find TensorRT|TensorRT not found|libnvinfer")


def explain_warning(inspection: Inspection) -> Iterator[Result]:
    runner = inspection.runner
    if runner.has_python and _WARNING.search(runner.import_module("tensorflow").output):
        yield Result(
            "tensorrt",
            Status.PASSED,
            "note: TensorFlow warns that it cannot find TensorRT. Training does not use it",
            "add tensorrt to the recipe only if you convert models for inference",
            "tensorflow",
        )


CHECK = Check(
    explain_warning,
    lambda subject: "tensorflow" in subject.modules_to_import,
    is_runtime=True,
    is_advice=True,
    rank=115,
)
