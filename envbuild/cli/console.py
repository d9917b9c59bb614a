"""Messages and progress on stderr: bars on a terminal, plain lines elsewhere.

Advisories, indexes, locks and packages all supply text, so control characters are spelled out
wherever they are printed.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import TYPE_CHECKING, Any, TextIO, cast

from envbuild.report import Advance, Reporter
from envbuild.util.text import format_size, visible

if TYPE_CHECKING:
    from rich.progress import Progress


# In a brief run, how many lines may come before notices, and then warnings, are saved for the end.
_BRIEF_NOTICES = 4
_BRIEF_WARNINGS = 5


class _TextOnly:
    """A stream that spells out control characters."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        self.stream.write(visible(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextmanager
def text_only() -> Iterator[None]:
    """Spell out the control characters in whatever the block prints on stdout or stderr."""
    stdout, stderr = (cast(TextIO, _TextOnly(stream)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(stdout), redirect_stderr(stderr):
        yield


def for_drawing(stream: TextIO) -> TextIO:
    """Return the stream that `text_only` hides, for colours and bars. Use `visible` on words."""
    return stream.stream if isinstance(stream, _TextOnly) else stream


class Console(Reporter):
    """The reporter of the command line. It says each notice and warning once, and keeps them."""

    def __init__(self) -> None:
        self.quiet = False
        self.verbose = False
        self.notices: list[str] = []
        self.warnings: list[str] = []
        self._lock = threading.RLock()
        self._bars: Progress | None = None
        self._saved: list[str] | None = None
        self._lines_said = 0
        self._names_steps = True

    @contextmanager
    def without_steps(self) -> Iterator[None]:
        """Print no line for each long step, unless the run is verbose. Bars are still drawn."""
        self._names_steps = self.verbose
        try:
            yield
        finally:
            self._names_steps = True

    @contextmanager
    def brief(self) -> Iterator[None]:
        """Keep a log short: name no steps, and join all messages after the first few into one line.

        It changes nothing on a terminal or in a verbose run.
        """
        if self.verbose or sys.stderr.isatty():
            yield
            return
        saved: list[str] = []
        self._saved = saved
        try:
            with self.without_steps():
                yield
            if saved:  # After a failure, each keeps its own lines.
                saved[:] = [" | ".join(" ".join(text.split()) for text in saved)]
        finally:
            self._saved = None
            for text in saved:
                self.say(text)

    def _say_within(self, text: str, most: int) -> None:
        """Say the text, or in a brief run that has reached `most` lines, save it for the end."""
        with self._lock:
            lines = self._lines_said + text.count("\n") + 1
            if self._saved is not None and lines > most:
                self._saved.append(text)
            else:
                self._lines_said = lines
                self.say(text)

    def notice(self, text: str) -> None:
        if self._is_new(text, self.notices) and not self.quiet:
            self._say_within(text, _BRIEF_NOTICES)

    def warning(self, text: str) -> None:
        if self._is_new(text, self.warnings):
            self._say_within(f"warning: {text}", _BRIEF_WARNINGS)

    def detail(self, text: str) -> None:
        if self.verbose and text.strip():
            self.say(text.rstrip())

    def say(self, text: str) -> None:
        """Print a line on stderr, above any bars."""
        with self._lock:
            if self._bars:
                self._bars.console.out(visible(text), highlight=False)
            else:
                print(text, file=sys.stderr, flush=True)

    @contextmanager
    def progress(self, label: str, total: int, *, in_bytes: bool = False) -> Iterator[Advance]:
        if self.quiet or not sys.stderr.isatty():
            if not self.quiet and self._names_steps:
                self.say(f"{label} ({format_size(total)})" if in_bytes and total else label)
            yield lambda amount: None
            return
        with self._lock:
            bars = self._bars = self._bars or _start_bars()
            size = format_size(total) if in_bytes else ""
            task = bars.add_task(visible(label), total=total if total > 1 else None, size=size)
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


def _start_bars() -> "Progress":
    from rich import console, progress

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[size]}"),
        progress.TimeElapsedColumn(),
        console=console.Console(file=for_drawing(sys.stderr)),
        transient=True,
        redirect_stdout=False,
    )
    bars.start()
    return bars
