"""Messages and progress on stderr: bars on a terminal, plain lines elsewhere."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from envbuild.report import Advance, Reporter

if TYPE_CHECKING:
    from rich.progress import Progress


class Console(Reporter):
    def __init__(self) -> None:
        self.quiet = False
        self.verbose = False
        self.notices: list[str] = []
        self.warnings: list[str] = []
        self._lock = threading.RLock()
        self._bars: Progress | None = None

    def notice(self, text: str) -> None:
        if self._is_new(text, self.notices) and not self.quiet:
            self.say(text)

    def warning(self, text: str) -> None:
        if self._is_new(text, self.warnings):
            self.say(f"warning: {text}")

    def detail(self, text: str) -> None:
        if self.verbose and text.strip():
            self.say(text.rstrip())

    def say(self, text: str) -> None:
        with self._lock:
            if self._bars:
                self._bars.console.out(text, highlight=False)
            else:
                print(text, file=sys.stderr, flush=True)

    @contextmanager
    def progress(self, label: str, total: int, *, in_bytes: bool = False) -> Iterator[Advance]:
        if self.quiet or not sys.stderr.isatty():
            if not self.quiet:
                self.say(f"{label} ({size(total)})" if in_bytes and total else label)
            yield lambda amount: None
            return
        with self._lock:
            bars = self._bars = self._bars or _start_bars()
            task = bars.add_task(
                label, total=total if total > 1 else None, size=size(total) * in_bytes
            )
        try:
            yield lambda amount: bars.advance(task, amount) if task in bars.task_ids else None
        finally:
            with self._lock:
                bars.remove_task(task)
                if not bars.tasks:
                    bars.stop()
                    self._bars = None
                    self.say(label)

    def _is_new(self, text: str, seen: list[str]) -> bool:
        with self._lock:
            if text in seen:
                return False
            seen.append(text)
            return True


def size(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if count < 1000:
            return f"{count:.0f} {unit}"
        count /= 1000
    return f"{count:.1f} GB"


def _start_bars() -> "Progress":
    from rich import console, progress

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[size]}"),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    bars.start()
    return bars
