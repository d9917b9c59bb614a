"""Runs envbuild, and signals it at its Nth change to a file.

python killer.py N DELAY SIGNAL ARGUMENTS... With N = 0 it prints the number of changes instead.
The delay lets the signal land inside native code, which reports no changes.
"""

import os
import sys
import threading

from envbuild.cli.main import main

CHANGES = {"os.rename", "os.mkdir", "os.remove", "os.rmdir", "os.symlink", "os.link", "os.chmod"}
at, delay, signal = int(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3])
seen = 0


def watch(event, arguments):
    global seen
    if event in CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        seen += 1
        if seen == at and delay:
            threading.Timer(delay, os.kill, (os.getpid(), signal)).start()
        elif seen == at:
            os.kill(os.getpid(), signal)


# Else the first run counts the bytecode of its own imports, and later runs end before their point.
sys.dont_write_bytecode = True
sys.addaudithook(watch)
code = main(sys.argv[4:])
print(seen, flush=True)
os._exit(code)
