"""What the faults in evaluation and in the service share: runs, an algorithm, and its scores."""

from collections.abc import Iterator
from pathlib import Path

from faults_blows import Fault

from reeds_ros.codec import FrameFormat
from reeds_ros.simulation.voyage import write_voyage

DETECTOR = Path(__file__).parents[1] / "examples" / "harbour.py"
# These depend on the clock, or on where a folder lies.
_OF_THE_MOMENT = {"cost", "replay_s", "path"}


def short_run(path: Path, seed: int) -> Path:
    write_voyage(path, 3.0, seed, ["camera"], [], frame_format=FrameFormat(400, 276, 10), rate_hz=5)
    return path


def has_hit_the_algorithm(fault: Fault) -> bool:
    """Or its sandbox. Its crash is then its result."""
    lines = map(" ".join, fault.killed.values())
    return not fault.killed_all and any("reeds_ros.algorithm.host" in line for line in lines)


def lasting(document: object, place: str = "") -> Iterator[tuple[str, object]]:
    """The values in JSON that two tries must agree on, each with its place."""
    if not (document and isinstance(document, dict | list)):
        yield place, document
        return
    for key, value in document.items() if isinstance(document, dict) else enumerate(document):
        if key not in _OF_THE_MOMENT:
            yield from lasting(value, f"{place}/{key}")
