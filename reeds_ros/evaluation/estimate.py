"""Tells, early in a long evaluation, how much time and disk it will take."""

import logging
import shutil
from contextlib import suppress
from pathlib import Path
from time import monotonic

from reeds_ros.scoring.work_files import work_folder

FIRST_AFTER_S, AGAIN_AFTER_S = 30.0, 3600.0
LONG_S = 300.0


class Estimate:
    """From its own pace, since no figure of a run says what the algorithms cost."""

    def __init__(self, out: Path, *, sees_outputs: bool) -> None:
        self._out, self._sees_outputs = out, sees_outputs
        self._first: tuple[float, float, int] | None = None
        self._due_s = 0.0

    def note(self, share: float, *, is_under_way: bool) -> None:
        """The clock starts with the first frames, so that loading a model does not count."""
        if self._first is None:
            if is_under_way:
                self._first = monotonic(), share, self._used_bytes()
                self._due_s = self._first[0] + FIRST_AFTER_S
            return
        began_s, first_share, first_bytes = self._first
        if (now_s := monotonic()) < self._due_s or share <= first_share:
            return
        self._due_s, times = now_s + AGAIN_AFTER_S, (1 - share) / (share - first_share)
        if (left_s := (now_s - began_s) * times) < LONG_S:
            return
        said = f"{share:.1%} is done. At this pace the rest takes {_duration(left_s)}"
        if self._sees_outputs:
            needed_gb = max(0, self._used_bytes() - first_bytes) * times / 1e9
            free_gb = shutil.disk_usage(self._out).free / 1e9
            said += f", and {needed_gb:.1f} GB of the {free_gb:.1f} GB that are free"
            said += ": THE DISK WILL FILL" * (needed_gb > free_gb)
        logging.getLogger("reeds").warning("%s", said)

    def _used_bytes(self) -> int:
        total = 0
        for folder in (self._out / "logs", self._out / "outputs", work_folder(self._out)):
            for path in folder.rglob("*"):
                with suppress(OSError):  # the scorer removes what it has scored
                    total += path.stat().st_size
        return total


def _duration(seconds: float) -> str:
    if seconds < 2 * 3600:
        return f"{seconds / 60:.0f} minutes"
    return f"{seconds / 3600:.1f} hours" if seconds < 2 * 86400 else f"{seconds / 86400:.1f} days"
