"""OpenLABEL gives a timestamp no unit, so it is the one that puts all of a file's in the run."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

from reeds_ros.annotation.exchange.label_file import LabelFile

_MS_PER = {"seconds": 1e3, "milliseconds": 1.0, "microseconds": 1e-3, "nanoseconds": 1e-6}


def times_ms(
    file: LabelFile, stamps: Mapping[str, object], within_ms: range, unit: str | None = None
) -> dict[str, float]:
    """Both are by place."""
    found: dict[str, float] = {}
    numbers: dict[str, float] = {}
    units = [unit] if unit else list(_MS_PER)
    for place, stamp in stamps.items():
        value = _parsed(file, place, stamp)
        if isinstance(value, datetime):
            found[place] = value.timestamp() * 1000
            fits = within_ms.start <= found[place] < within_ms.stop
        else:
            numbers[place] = value
            left = [u for u in units if within_ms.start <= value * _MS_PER[u] < within_ms.stop]
            fits, units = bool(left), left or units
        if not fits:
            how = "" if place in found else f" as {' or '.join(units)} since 1970"
            first, last = (datetime.fromtimestamp(within_ms[at] / 1000, UTC) for at in (0, -1))
            span = f"{first:%Y-%m-%dT%H:%M:%SZ} to {last:%Y-%m-%dT%H:%M:%SZ}"
            raise file.fault(place, f"{stamp!r:.60}{how} is outside the run, which is from {span}")
    if len(units) > 1 and (unclear := next((p for p, value in numbers.items() if value), None)):
        cause = f"{stamps[unclear]!r:.60} is in the run as {' and as '.join(units)}"
        raise file.fault(unclear, f"{cause}; write it as ISO 8601, such as 1970-01-01T00:00:02.5Z")
    return found | {place: value * _MS_PER[units[0]] for place, value in numbers.items()}


def _parsed(file: LabelFile, place: str, stamp: object) -> float | datetime:
    if isinstance(stamp, str | int | float) and not isinstance(stamp, bool):
        with suppress(ValueError, OverflowError):
            return float(stamp)
        with suppress(ValueError):
            if (moment := datetime.fromisoformat(str(stamp).strip())).tzinfo is None:
                raise file.fault(place, f"{stamp!r:.60} has no time zone; add Z if it is UTC")
            return moment
    raise file.fault(place, f"it should be a number or an ISO 8601 time, not {stamp!r:.60}")
