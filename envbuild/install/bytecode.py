"""Compiling `.pyc` files, which users of a shared tree could not write themselves."""

from envbuild.install.steps import Step

# Runs on the environment's own Python, which may be 3.6. Unlike compileall, it leaves alone every
# valid .pyc that a package ships, and files that do not compile are no failure: tests hold many.
_COMPILER = """\
import importlib.util, os, py_compile, struct, sys, warnings
warnings.simplefilter("ignore")
def is_compiled(source):
    try:
        with open(importlib.util.cache_from_source(source), "rb") as file:
            head = file.read(16)
        facts = os.stat(source)
    except OSError:
        return False
    stamp = struct.pack("<II", int(facts.st_mtime) & 0xFFFFFFFF, facts.st_size & 0xFFFFFFFF)
    by_hash = sys.version_info >= (3, 7) and head[4:5] in (b"\\1", b"\\3")
    return head[:4] == importlib.util.MAGIC_NUMBER and (by_hash or stamp in head)
sources = [os.path.join(folder, name) for folder, _, names in os.walk(sys.argv[1])
           for name in names if name.endswith(".py")]
workers = min(len(os.sched_getaffinity(0)), 16)
for worker in range(workers):
    if os.fork() == 0:
        for source in sources[worker::workers]:
            try:
                is_compiled(source) or py_compile.compile(source, doraise=True)
            except (py_compile.PyCompileError, FileNotFoundError):
                pass
        os._exit(0)
sys.exit(any([os.wait()[1] for _ in range(workers)]))
"""


def bytecode_step(runtime_prefix: str, python_version: str) -> Step:
    library = f"{runtime_prefix}/lib/python{python_version}"
    return Step(
        "compile .pyc files", [f"{runtime_prefix}/bin/python", "-S", "-c", _COMPILER, library], {}
    )
