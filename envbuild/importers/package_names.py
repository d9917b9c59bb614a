"""What is known of packages by their names alone."""

import re

# PyPI's names for which conda has another.
CONDA_NAMES = {
    "torch": "pytorch",
    "tables": "pytables",
    "msgpack": "msgpack-python",
    "build": "python-build",
    "graphviz": "python-graphviz",
    "docker": "docker-py",
    "redis": "redis-py",
    "xxhash": "python-xxhash",
    "duckdb": "python-duckdb",
    "flatbuffers": "python-flatbuffers",
    "tzdata": "python-tzdata",
    "opencv-python": "opencv",
    "opencv-python-headless": "opencv",
    "psycopg2-binary": "psycopg2",
    "ray": "ray-default",
    "ruamel-yaml": "ruamel.yaml",
    "typing-extensions": "typing_extensions",
    "huggingface-hub": "huggingface_hub",
    "opt-einsum": "opt_einsum",
    "jupyter-client": "jupyter_client",
    "jupyter-core": "jupyter_core",
    "prometheus-client": "prometheus_client",
}

# The patterns below match canonical names: lower case, with '-' for '_' and '.'.
WINDOWS_ONLY = re.compile(
    r"vc|vc\d+-runtime|vcomp\d+|vs20\d\d-(runtime|win-64)|vswhere|ucrt|m2w64-.*|m2-.*|msys2-.*"
    r"|(py)?winpty|(pypi|py)?win32(-ctypes)?|wincertstore|win-inet-pton|win-unicode-console"
    r"|libwinpthread|icc-rt|pyreadline3?|comtypes|(console|powershell)-shortcut|windows-curses"
    r"|tensorflow-intel|pthreads-win32|.*-win-64"
)
MACOS_ONLY = re.compile(
    r"appnope|appscript|libcxx|libcxxabi|python-app|pyobjc.*|cctools|ld64|tapi"
    r"|tensorflow-(macos|metal)|.*-osx-(64|arm64)"
)
X86_ONLY = re.compile(
    r"mkl(-.*)?|onemkl.*|intel-.*|intelpython.*|dpcpp.*|icc-rt|daal(4py)?|dal|impi(-.*)?|ipp"
    r"|oneccl.*|scikit-learn-intelex|tbb4py|tensorflow-(intel|mkl)|nasm|libcpuid|svt-av1"
    r"|-x86-64-microarch-level"
)
# NVIDIA publishes these wheels for x86 and Arm only.
NO_POWER_WHEEL = re.compile(r"nvidia-.*-cu\d+|triton|cupy-cuda\w+|tensorrt.*|xformers")
# The compiler's runtime and the like, whose versions and names differ between architectures.
SYSTEM = re.compile(
    r"-(libgcc|openmp)-mutex|ld-impl-linux-.*|lib(gcc|stdcxx|gfortran\d*|gomp)(-ng)?|python-abi"
    r"|kernel-headers-linux-.*|-sysroot-linux-.*"
)
GPU = re.compile(r".*-gpu|cuda.*|cudnn|nccl|cupy|pytorch-cuda|tensorrt")
CPU_ONLY = re.compile(r"cpuonly|powerai-cpu|(pytorch|tensorflow)-cpu")
# Open-CE's frameworks hold these to narrow ranges. The channel's index, where read, tells more.
FIXED_BY_FRAMEWORKS = re.compile(
    r"numpy(-base)?|scipy|h5py|hdf5|(lib)?protobuf|grpcio|absl-py|gast|astunparse|wrapt|six|clang"
    r"|(python-)?flatbuffers|termcolor|typing-extensions|opt-einsum|google-pasta|google-auth.*"
    r"|keras-preprocessing|(lib)?openblas|blas|openssl|openmpi|libffi|setuptools|sqlite|zlib"
    r"|tensorboard"
)
# Built for one version of a framework, so the release's own must be taken.
FRAMEWORK_COMPANIONS = re.compile(
    r"torch(vision|text|audio)(-cpu)?|keras|tensorflow-(addons|text|serving)"
)
# Brought by the release's frameworks where they need them, or particular to another packaging.
FRAMEWORK_PARTS = re.compile(
    r"-(tflow|tensorflow|pytorch|py-xgboost)-(select|mutex)|pytorch-mutex|cpuonly|torchtriton"
    r"|tensorflow-(estimator|io-gcs-filesystem)|tensorboard-(data-server|plugin-wit)|libtorch"
    r"|torchvision-base|cudnn|nccl|cupti|magma(-cuda\d+)?|cuda(-(?!python).*)?"
    r"|libcu(blas|fft|file|rand|solver|sparse)(-dev)?|libn(pp|vjpeg|vjitlink)(-dev)?"
    r"|powerai-(release|license|tools)"
)
