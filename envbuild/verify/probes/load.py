"""Load modules and programs in turn, and stop at the first failure that counts. For any Python.

The arguments are the environment, the directory of the probes, a file that gets a line for each one
that is done, a directory for the memory map after each or "", the package's unmet extras, and each
`Loadable`.
"""

import os
import sys

prefix, probes, progress, maps, unmet_extras = sys.argv[1:6]
if hasattr(sys, "addaudithook"):  # Python 3.8 added it.
    import runpy

    guard = runpy.run_path(os.path.join(probes, "read_only.py"))
    guard["watch_writes"](prefix, progress + ".denied")
for loadable in sys.argv[6:]:
    rank, name = loadable.split("\t")[:2]
    is_program = "/" in name
    sys.argv[:] = [os.path.join(prefix, name) if is_program else "-c"]
    outcome = ""
    try:
        if is_program:
            sys.path.insert(0, os.path.dirname(sys.argv[0]))  # A script may import its neighbours.
            with open(sys.argv[0], "rb") as script:
                compile(script.read(), sys.argv[0], "exec")
        for wanted in loadable.split("\t")[2:]:
            module, _, attribute = wanted.partition(":")
            __import__(module, fromlist=[attribute] if attribute else [])
            if attribute not in ("", "*"):
                getattr(sys.modules[module], attribute)
    except BaseException as error:
        if sys.version_info < (3, 6):  # noqa: UP036
            raise
        import runpy
        import traceback

        rules = runpy.run_path(os.path.join(probes, "loadables.py"))
        outcome = rules["excuse"](error, rank, unmet_extras.split())
        if not outcome:
            traceback.print_exc()
            # The last lines are judged, and a package's advice can push the cause out of them.
            for cause in rules["causes"](error)[1:][-1:]:
                said = traceback.format_exception_only(type(cause), cause)[-1]
                sys.stderr.write("Caused by " + said)
            sys.exit(1)
    if is_program and os.path.join(prefix, "bin") in sys.path:
        sys.path.remove(os.path.join(prefix, "bin"))
    if maps:
        with open("/proc/self/maps", "rb") as file:
            mapped = file.read()
        with open(os.path.join(maps, name.replace("/", ":")), "wb") as file:
            file.write(mapped)
    with open(progress, "a") as lines:
        lines.write(outcome + "\n")
