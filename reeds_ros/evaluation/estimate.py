"""Tells, while a long evaluation is at work, how much more time and disk it will take."""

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
                self._first = monotonic(), share, used_bytes(self._out)
                self._due_s = self._first[0] + FIRST_AFTER_S
            return
        began_s, first_share, first_bytes = self._first
        if (now_s := monotonic()) < self._due_s or share <= first_share:
            return
        self._due_s, times = now_s + AGAIN_AFTER_S, (1 - share) / (share - first_share)
        if (left_s := (now_s - began_s) * times) < LONG_S:
            return
        said = f"{share:.1%} is done. At this pace the rest takes {duration_words(left_s)}"
        if self._sees_outputs:
            needed_bytes = max(0, used_bytes(self._out) - first_bytes) * times
            said += f", and {disk_words(needed_bytes, self._out)}"
        logging.getLogger("reeds").warning("%s", said)


def used_bytes(out: Path) -> int:
    total = 0
    for folder in (out / "logs", out / "outputs", work_folder(out)):
        for path in folder.rglob("*"):
            with suppress(OSError):  # the scorer removes what it has scored
                total += path.stat().st_size
    return total


def disk_words(needed_bytes: float, out: Path) -> str:
    free_bytes = shutil.disk_usage(out).free
    said = f"{needed_bytes / 1e9:.1f} GB of the {free_bytes / 1e9:.1f} GB that are free"
    return said + ": THE DISK WILL FILL" * (needed_bytes > free_bytes)


def duration_words(seconds: float) -> str:
    if seconds < 2 * 3600:
        return f"{seconds / 60:.0f} minutes"
    return f"{seconds / 3600:.1f} hours" if seconds < 2 * 86400 else f"{seconds / 86400:.1f} days"
