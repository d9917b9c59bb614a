"""Calling a PEP 517 build backend in another Python."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

# What `call_hook.py` leaves in the work directory.
LATE_REQUIREMENTS = "late-requirements.json"
WHEEL_DIRECTORY = "wheel"
# Each of a call's `variables` reaches `call_hook.py` under its name with this in front.
VALUE = "_ENVBUILD_VALUE_"


class BackendCall(NamedTuple):
    """Paths start at the work directory, except for the `hidden` entries of `sys.path`."""

    source: str
    backend: str
    backend_path: tuple[str, ...]
    config_settings: Mapping[str, object]
    env: tuple[tuple[str, str], ...]
    libraries: tuple[str, ...]
    programs: str
    hidden: tuple[str, ...]
    variables: tuple[str, ...] = ()

    def write(self, work: Path) -> str:
        """Returns the name of the script, which takes `requires`, `build` or `install`."""
        (work / "call.json").write_text(json.dumps(self._asdict()))
        return shutil.copyfile(Path(__file__).with_name("call_hook.py"), work / "call_hook.py").name
