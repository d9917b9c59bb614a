"""Import a module, and perhaps copy the process's memory map to a file. For Python 3.6 or later."""

import importlib
import sys

module, report = sys.argv[1], sys.argv.pop()
importlib.import_module(module)
if report:
    with open("/proc/self/maps", "rb") as maps, open(report, "wb") as copy:
        copy.write(maps.read())
