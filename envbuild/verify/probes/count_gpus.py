"""Print how many GPUs a framework sees. It runs on the environment's Python, 3.6 or later."""

import importlib
import sys

NOTHING_TO_PROBE = 77

framework = importlib.import_module(sys.argv[1])
if hasattr(framework, "cuda"):
    count = framework.cuda.device_count() if framework.cuda.is_available() else 0
elif hasattr(framework, "config"):
    # TensorFlow 1.15 and 2.0 have this name only, and later releases kept it.
    count = len(framework.config.experimental.list_physical_devices("GPU"))
else:
    sys.exit(NOTHING_TO_PROBE)
print(f"\nGPUs seen: {count}")
