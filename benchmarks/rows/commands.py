"""Every command, through the command line and the Python API, on a small input and a large one."""

import sys
from collections.abc import Callable
from functools import partial
from statistics import median
from time import monotonic
from typing import NamedTuple

from benchmarks import api_timer
from benchmarks.bench import Bench, Row
from benchmarks.command_inputs import BARE, Input, Inputs
from benchmarks.timing import Command, Timing, run
from envbuild.util.files import remove

_COLUMNS = ("Command", "Small, CLI", "Small, API", "Large input", "Large, CLI", "Large, API")
_PUBLISH = "publish --all --no-verify"
_BARE = "verify=False, pyc=False"
# A cell gets no further round once it has taken this long, which keeps the table to minutes.
_CELL_SECONDS = 0.5


class Case(NamedTuple):
    """One row. `words` and `call` say the same, and their fields are an `Input`'s names.

    `large` is a key of `_LARGE`. If the command `changes` the workspace, that is undone after each
    round. With `once`, each input gets one run, and the API's figure is the method's part of it.
    `first` is a command that runs before it, untimed. `status` is the exit code.
    """

    name: str
    label: str
    large: str
    words: str
    call: str
    changes: bool = False
    once: bool = False
    first: str = ""
    status: int = 0


# Each large input: the property of `Inputs` that gives it, and its name in the table.
_LARGE = {
    "site": ("site", "30 stacks"),
    "stack": ("site", "CPU PyTorch"),
    "channel": ("site", "970,000 records"),
    "releases": ("site", "Every release"),
    "advisories": ("site", "30 stacks, 20,000 records"),
    "cuda": ("cuda", "CUDA PyTorch"),
    "cuda lock": ("cuda_lock", "CUDA PyTorch"),
    "cuda unbuilt": ("cuda_unbuilt", "CUDA PyTorch"),
}


def _export(format: str) -> Case:
    words, call = f"export {{stack}} --format {format}", f"export('{{stack}}', format='{format}')"
    return Case(f"export-{format}", f"`export --format {format}`", "stack", words, call)


def _image(format: str, file: str, large: str, *, layers: bool = False) -> Case:
    options = f"--format {format}{' --layers' * layers}"
    words = f"image {{stack}} {options} {BARE} -o {{out}}/{file}"
    call = f"image('{{stack}}', format='{format}', layers={layers}, {_BARE}, "
    call += f"output='{{out}}/{file}')"
    return Case(f"image-{format}", f"`image {options} -o {file}`", large, words, call, once=True)


# In the order in which they run. `gc` removes generations that the rows before it need.
# fmt: off
CASES = [
    Case("lock", "`lock --update`", "site", "lock {words} --update",
         "lock(*{recipes}, update=True)", changes=True),
    Case("lock-check", "`lock --check`", "site", "lock {words} --check",
         "lock(*{recipes}, check=True)"),
    Case("sync", "`sync` with nothing to do", "site", f"sync --no-publish {BARE}",
         f"sync(publish=False, {_BARE})"),
    Case("publish", "`publish --all`", "site", _PUBLISH,
         "publish(all=True, verify=False)", changes=True),
    Case("rollback", "`rollback`", "site", "rollback {stack}", "rollback('{stack}')", changes=True),
    Case("retire", "`retire`", "site", "retire {stack}", "retire('{stack}')", changes=True),
    Case("hold", "`hold`", "site", "hold {stack}", "hold('{stack}')", changes=True),
    Case("list", "`list`", "site", "list", "recipes()"),
    Case("list-published", "`list --published`", "site", "list --published", "published()"),
    Case("list-package", "`list --package`", "site", "list --published --package {needs}",
         "published(package='{needs}')"),
    Case("catalog", "`catalog`", "site", "catalog -o {out}", "catalog(output='{out}')"),
    Case("audit", "`audit`", "advisories", "audit --advisories {advisories}",
         "audit(advisories='{advisories}')", status=1),
    Case("audit-published", "`audit --published`", "advisories",
         "audit --published --advisories {advisories}",
         "audit(published=True, advisories='{advisories}')", status=1),
    Case("diff", "`diff`", "stack", "diff {deployment}/current {stack}",
         "diff('{deployment}/current', '{stack}')"),
    Case("diff-git", "`diff --git`", "site", "diff --git HEAD", "diff_git('HEAD')"),
    Case("why", "`why`", "stack", "why {stack} {package}", "why('{stack}', '{package}')"),
    *map(_export, ("conda-lock", "explicit", "environment", "cyclonedx")),
    Case("import", "`import`", "stack", "import environment.yml --name imported",
         "import_file('environment.yml', name='imported')", changes=True),
    Case("mirror-site", "`mirror` of every lock", "site", "mirror {words} -o {out}",
         "mirror(*{recipes}, output='{out}')"),
    Case("search", "`search`", "channel", "search {search} --in {channel}",
         "search('{search}', channel='{channel}')"),
    Case("releases", "`releases`", "releases", "releases", "releases()"),
    Case("matrix", "`matrix`", "releases", "matrix opence", "matrix('opence')"),
    Case("probe", "`probe`", "site", "probe", "probe()"),
    Case("completion", "`completion`", "site", "completion bash", ""),
    _image("squashfs", "env.squashfs", "stack"),
    _image("containerfile", "context", "stack", layers=True),
    Case("gc-dry-run", "`gc --dry-run`", "site", "gc --keep 1 --dry-run",
         "gc(keep=1, dry_run=True)", once=True, first=_PUBLISH),
    Case("gc", "`gc`", "site", "gc --keep 1", "gc(keep=1)", once=True, first=_PUBLISH),
    Case("lock-pip", "`lock --update` of one stack", "cuda lock", "lock {stack} --update",
         "lock('{stack}', update=True)", changes=True, once=True),
    Case("mirror", "`mirror`", "cuda lock", "mirror {stack} -o {out}",
         "mirror('{stack}', output='{out}')", once=True),
    _image("tar", "env.tar.zst", "cuda unbuilt"),
    Case("create", "`create`", "cuda unbuilt", f"create {{stack}} {BARE}",
         f"create('{{stack}}', {_BARE})", once=True),
    Case("create-idle", "`create` with nothing to do", "cuda", f"create {{stack}} {BARE}",
         f"create('{{stack}}', {_BARE})"),
    Case("run", "`run`", "cuda", "run {stack} -- true", "run('{stack}', ['true'])"),
    Case("job", "`job`", "cuda", "job {stack} -- true", "job('{stack}', ['true'])"),
    Case("verify-static", "`verify --static`", "cuda", "verify {stack} --static",
         "verify('{stack}', static=True)", once=True),
    Case("verify-runtime", "`verify --runtime`", "cuda", "verify {stack} --runtime",
         "verify('{stack}', runtime=True)", once=True),
    Case("extend", "`extend`", "cuda", "extend {stack} {out} --conda tqdm",
         "extend('{stack}', '{out}', conda=['tqdm'])", once=True),
]
# fmt: on

# The rows of one run share their inputs. A `Bench` cannot be a key, so its id is.
_inputs: dict[int, Inputs] = {}


def _measure(case: Case, bench: Bench) -> list[str]:
    inputs = _inputs.setdefault(id(bench), Inputs(bench))
    attribute, title = _LARGE[case.large]
    small = inputs.small_unbuilt if attribute == "cuda_unbuilt" else inputs.small
    return [*_cells(case, bench, small), title, *_cells(case, bench, getattr(inputs, attribute))]


def _cells(case: Case, bench: Bench, given: Input) -> list[str]:
    """Return the figures of the command line and of the API, for one input."""
    if case.first:
        run(given.envbuild(case.first))
    command = given.envbuild(case.words.format(**given.names))
    figure = bench.work / "api-seconds"
    clock, call = "cpu" if bench.by_cpu else "wall", case.call.format(**given.names)
    timer = [sys.executable, api_timer.__file__, str(figure), clock, call]

    def whole(command: Command) -> Timing:
        try:
            return run(command._replace(status=case.status), by_cpu=bench.by_cpu)
        finally:
            remove(given.output)
            if case.changes:
                given.restore()

    def method(timing: Timing) -> Timing:
        return timing._replace(seconds=float(figure.read_text()))

    if case.once:
        timing = whole(given.command(*timer, *command.argv[1:]))
        return [str(timing), str(method(timing))]
    cli = _median(bench, lambda: whole(command))
    api = _median(bench, lambda: method(whole(given.command(*timer)))) if case.call else "None"
    return [str(cli), str(api)]


def _median(bench: Bench, one_round: Callable[[], Timing]) -> Timing:
    deadline, timings = monotonic() + _CELL_SECONDS, [one_round()]
    while len(timings) < bench.rounds and monotonic() < deadline:
        timings.append(one_round())
    return Timing(median(t.seconds for t in timings), max(t.mebibytes for t in timings))


ROWS = [Row(f"command-{c.name}", c.label, partial(_measure, c), _COLUMNS) for c in CASES]
