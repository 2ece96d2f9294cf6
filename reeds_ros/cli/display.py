"""Output that never holds up its caller: a terminal may be paused, or gone."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Self, TextIO

from rich.console import Console
from rich.live import Live
from rich.text import Text

from reeds_ros.cli.health_table import change_lines, health_table
from reeds_ros.recording.health import Report

_MAX_WAITING = 100
_CLOSING_S = 5.0


class _Console(Console):
    """On a file object of its own, whose lock no other part of the process can wait for."""

    def __init__(self, stream: TextIO) -> None:
        file = open(stream.fileno(), "w", errors="replace", closefd=False)  # noqa: SIM115
        super().__init__(file=file, highlight=False, width=None if stream.isatty() else 200)

    def on_broken_pipe(self) -> None:
        self.quiet = True


class Display:
    """Shows the last hundred things that it was given, from a thread of its own."""

    def __init__(self) -> None:
        self._out, self._errors = _Console(sys.stdout), _Console(sys.stderr)
        self._live: Live | None = None
        self._last: dict[str, str] = {}
        self._waiting: deque[Callable[[], object]] = deque(maxlen=_MAX_WAITING)
        self._news, self._closing = threading.Event(), False
        self._thread = threading.Thread(target=self._serve, name="display", daemon=True)

    def watch(self, reports: Sequence[Report]) -> None:
        """Redraws the table in a terminal. Anywhere else it prints a line for each change."""
        if self._out.is_terminal:
            self._do(lambda: self._redraw(reports))
        else:
            for line in change_lines(reports, self._last):
                self.say(line)

    def table(self, reports: Sequence[Report]) -> None:
        self._do(self._erase)
        self._do(lambda: self._out.print(health_table(reports)))

    def say(self, line: str, *, is_error: bool = False) -> None:
        console = self._errors if is_error else self._out
        self._do(lambda: console.print(Text(line), soft_wrap=True))

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._do(self._erase)
        self._closing = True
        self._thread.join(_CLOSING_S)

    def _redraw(self, reports: Sequence[Report]) -> None:
        if not self._live:
            self._live = Live(
                console=self._out,
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start()
        self._live.update(health_table(reports, brief=True), refresh=True)

    def _erase(self) -> None:
        """A Live that is started again would erase as many lines as it last drew."""
        if self._live:
            self._live.stop()
        self._live = None

    def _do(self, action: Callable[[], object]) -> None:
        self._waiting.append(action)
        self._news.set()

    def _serve(self) -> None:
        while not self._closing or self._waiting:
            self._news.wait(0.1)
            self._news.clear()
            while self._waiting:
                with suppress(OSError):
                    self._waiting.popleft()()
