"""What `reeds info` says of a run. Of the sensors' own data it reads one frame a camera."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from reeds_ros.errors import DataError
from reeds_ros.log.frames import parse_frame
from reeds_ros.log.messages import FRAME_TYPES, MARK, MARKS_TOPIC, nanoseconds
from reeds_ros.log.play_command import play_command
from reeds_ros.log.run import Run
from reeds_ros.log.streams import Stream


def overview(run: Run) -> dict[str, Any]:
    """Ready for JSON."""
    gaps = _gaps_by_cause(run)
    return {
        "id": run.id,
        "revision": run.revision,
        "calibration": run.calibration_hash,
        "truth": run.truth_hash,
        "simulated": run.simulated,
        "start_ns": run.start_ns,
        "end_ns": run.end_ns,
        "duration_s": (run.end_ns - run.start_ns) / 1e9,
        "roles": dict(run.roles),
        "missing_hosts": run.missing_hosts,
        "recovered": [
            bag.path.name for bag in run._bags if bag.manifest and bag.manifest.recovered
        ],
        "marks": _marks(run),
        "play": play_command(run),
        "streams": {
            topic: {
                **_stream(run, stream),
                "gaps": gaps.get(topic, {}),
                "clock": _clock(run, topic),
            }
            for topic, stream in run.streams.items()
        },
    }


def _gaps_by_cause(run: Run) -> dict[str, dict[str, Counter[str]]]:
    """By topic and cause, from the manifests."""
    totals: dict[str, dict[str, Counter[str]]] = {}
    for bag in run._bags:
        for topic, entry in bag.manifest.streams.items() if bag.manifest else ():
            for cause, part in entry.gaps.items():
                totals.setdefault(topic, {}).setdefault(cause, Counter()).update(asdict(part))
    return totals


def _clock(run: Run, topic: str) -> dict[str, object] | None:
    states = [state for states in run._clock_states for state in states.get(topic, [])]
    if not states:
        return None
    return {
        "sources": list(dict.fromkeys(state.source for state in states)),
        "unlocked": [asdict(span) for span in run.unlocked_spans(topic)],
    }


def _marks(run: Run) -> list[dict[str, object]]:
    if MARKS_TOPIC not in run.streams or run.streams[MARKS_TOPIC].type != MARK:
        return []
    marks = (message._fields() for message in run.messages([MARKS_TOPIC]))
    # A mark that several hosts stored is listed once.
    unique = dict.fromkeys((nanoseconds(m.header.stamp), m.scene, m.phase, m.note) for m in marks)
    return [dict(zip(("stamp_ns", "scene", "phase", "note"), m, strict=True)) for m in unique]


def _stream(run: Run, stream: Stream) -> dict[str, object]:
    facts = asdict(stream)
    del facts["topic"], facts["gaps_end_ns"]
    if stream.type in FRAME_TYPES and (message := next(run.messages([stream.topic]), None)):
        try:
            frame = parse_frame(message)
        except DataError as error:  # a depth image, say, which is a stream like any other
            facts["unreadable_frames"] = error.cause
        else:
            facts["frames"] = {**asdict(frame.format), "codec": frame.codec}
    return facts
