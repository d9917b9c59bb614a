"""IBM's WML CE (PowerAI): recognising it, and what Open-CE has in place of its parts."""

import re

from envbuild.importers.draft import Draft
from envbuild.importers.package_names import CPU_ONLY
from envbuild.model.requirements import canonical_name

CHANNEL = "wmlce"
LAST_FRAMEWORKS = {"tensorflow": "2.1", "pytorch": "1.3.1", "horovod": "0.19"}
RENAMED = {"py-xgboost-gpu": "xgboost", "py-xgboost-cpu": "xgboost-cpu"}
# The metapackages that install every framework.
BUNDLES = ("powerai", "powerai-cpu")

# What Open-CE lacks: its title, its packages, and what to use in its place.
_LOST = (
    (
        "Large Model Support",
        r".*large-model-support|tflms",
        "use gradient checkpointing, mixed precision, or DeepSpeed's ZeRO offload",
    ),
    ("DDL and ddlrun", r"ddl(-.*)?", "use Horovod, started by srun (`envbuild job`)"),
    ("IBM Caffe", r"caffe(-.*)?", "move the model to PyTorch or TensorFlow"),
    ("SnapML", r"pai4sk|snapml(-.*)?", "use scikit-learn or XGBoost"),
    (
        "RAPIDS",
        r"powerai-rapids|(lib)?(cudf|cuml|rmm|nvstrings)|dask-cu(da|df)",
        "use pandas, Dask and scikit-learn, or XGBoost for the GPU",
    ),
    ("Spectrum MPI", r"spectrum-mpi", "Horovod brings Open MPI"),
)
_OWN = re.compile(r"powerai(-.*)?|ddl-(tensorflow|pytorch)|pai4sk|.*large-model-support")


def is_wmlce(draft: Draft) -> bool:
    channels = [*draft.channels, *(spec.channel or "" for spec in draft.specs)]
    return any(map(is_channel, channels)) or any(_OWN.fullmatch(s.name) for s in draft.specs)


def is_channel(reference: str) -> bool:
    return reference == CHANNEL or "/ibm-ai/conda" in reference


def loss_of(name: str) -> str | None:
    """Return what to use in place of a package that Open-CE lacks, if it is one."""
    for title, packages, advice in _LOST:
        if re.fullmatch(packages, canonical_name(name)):
            return f"Open-CE has no {title}: {advice}"
    return None


def cuda_of(draft: Draft) -> str | None:
    """Return the CUDA version of WML CE's packages, unless their names ask for the CPU."""
    if any(CPU_ONLY.fullmatch(spec.name) for spec in draft.specs):
        return None
    release = next((spec.pinned for spec in draft.specs if spec.name == "powerai-release"), None)
    return "10.1" if release and release.startswith("1.6") else "10.2"


def report_losses(draft: Draft) -> None:
    """Note all that Open-CE lacks, listed or not: some was built into IBM's frameworks."""
    for title, _, advice in _LOST:
        draft.note(title, "note", f"Open-CE lacks it: {advice}")
