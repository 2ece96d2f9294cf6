"""What the service tells of a run, and what can be evaluated on it."""

import math
import time
from typing import Any

import numpy as np

from reeds_ros.annotation.store import label_versions
from reeds_ros.log import Run
from reeds_ros.log.messages import GAPS_TOPIC, POINT_CLOUD, VESSEL
from reeds_ros.log.overview import overview
from reeds_ros.log.placed_sweeps import topics_of
from reeds_ros.presets import Preset
from reeds_ros.replay.plan import Casting, Plan
from reeds_ros.scoring.axes.surroundings import Surroundings
from reeds_ros.scoring.protocol import spread
from reeds_ros.tasks.scorable import scorable_tasks

TRIAL_S, TRIAL_FRAMES = 2.0, 30
ROUTE_POINTS = 200
# A route is odometry's truth, so it is shown coarsely, and spaced by distance and not by time.
LEAST_GRID_M, GRID_SHARE = 25.0, 1 / 30

_WEATHER_SAMPLES = 12


def describe(run: Run, wanted_presets: list[str], *, is_demonstration: bool) -> dict[str, Any]:
    """The columns of its entry."""
    casting = Casting(Plan(str(run.path), [], [], {}, 0.0, None, 1.0, isolate=True), run)
    facts, truth, cameras = overview(run), run.truth(), casting.cameras
    labels = ("scene", "phase")
    return {
        "revision": run.revision,
        "calibration": run.calibration_hash,
        "truth": run.truth_hash,
        "is_simulated": run.simulated,
        "duration_s": (casting.end_ns - casting.start_ns) / 1e9,
        "tasks": scorable_tasks(casting.questions, cameras),
        "wants_labels": truth.poses is not None and _wants_labels(run),
        "presets": _presets(casting, wanted_presets),
        "facts": {
            "day": time.strftime("%Y-%m-%d", time.gmtime(casting.start_ns // 10**9)),
            "trial_s": _trial_s(casting),
            "sensors": _sensors(facts, casting),
            "labelled_by": truth.labellers(),
            **{
                f"{key}s": sorted({getattr(s, key) for s in truth.spans} - {None}) for key in labels
            },
            **_route(run, is_exact=is_demonstration),
            **_weather(run),
        },
    }


def _wants_labels(run: Run) -> bool:
    has_ais = any(each.type == VESSEL and each.messages for each in run.streams.values())
    return bool(has_ais or topics_of(run, POINT_CLOUD)) and not label_versions(run.path)


def _trial_s(casting: Casting) -> tuple[float, float]:
    """The span in which a new algorithm's speed and memory are measured."""
    if not casting.cameras:
        return 0.0, TRIAL_S
    topic = casting.cameras[0]
    start_s = (casting.run.streams[topic].start_ns - casting.start_ns) / 1e9
    return start_s, start_s + min(TRIAL_S, TRIAL_FRAMES / (casting.timing.rate_hz(topic) or 1))


def _presets(casting: Casting, wanted: list[str]) -> list[str]:
    """Those wanted that its first camera can fill, or if there are none, the usual ones."""
    if not (cameras := casting.cameras[:1]):
        return []
    size, rate_hz = casting.size(cameras[0]), casting.timing.rate_hz(cameras[0])
    filled = [name for name in wanted if not Preset.parse(name).why_unfilled(*size, rate_hz)]
    return filled or [str(preset) for preset, why in casting.presets(cameras).items() if not why]


def _sensors(facts: dict[str, Any], casting: Casting) -> list[dict[str, Any]]:
    return [
        {
            "topic": topic,
            "type": stream["type"].rpartition("/")[2],
            "roles": sorted(role for role, own in facts["roles"].items() if own == topic),
            "messages": stream["messages"],
            "lost": stream["lost"],
            "rate_hz": casting.timing.rate_hz(topic),
            "frames": stream.get("frames"),
        }
        for topic, stream in facts["streams"].items()
        if stream["messages"] > 1 and not topic.endswith(("/camera_info", "/tf_static"))
        if topic != GAPS_TOPIC
    ]


def _route(run: Run, *, is_exact: bool) -> dict[str, Any]:
    if (poses := run.truth().poses) is None:
        return {"route_m": [], "length_m": None}
    places_m = poses.trajectory.world_from_body[:, :3, 3]
    places_m = places_m[spread(len(places_m), 5000)] - places_m[0]
    up = 2 if poses.origin else 2 - int(np.argmin(np.ptp(places_m, axis=0)[::-1]))
    plan_m = np.delete(places_m, up, axis=1)
    along_m = np.r_[0, np.linalg.norm(np.diff(plan_m, axis=0), axis=1).cumsum()]
    stops_m = np.linspace(0, along_m[-1], ROUTE_POINTS)
    grid_m = 0.01 if is_exact else max(LEAST_GRID_M, GRID_SHARE * np.ptp(plan_m, axis=0).max())
    cells = (
        np.column_stack([np.interp(stops_m, along_m, each) for each in plan_m.T]) / grid_m
    ).round()
    route_m = grid_m * cells[np.r_[True, np.diff(cells, axis=0).any(axis=1)]]
    return {"route_m": route_m.round(2).tolist(), "length_m": float(f"{along_m[-1]:.2g}")}


def _weather(run: Run) -> dict[str, Any]:
    """Each as its least, its median and its most."""
    around = Surroundings(run)
    shares = (np.arange(_WEATHER_SAMPLES) + 0.5) / _WEATHER_SAMPLES
    first_ns = run.start_ns + around.header_lead_ns
    stamps_ns = [first_ns + int(share * (run.end_ns - run.start_ns)) for share in shares]
    weather: dict[str, Any] = {}
    for key, read in {"wind_m_s": around.wind_m_s, "rocking_deg_s": around.rocking_deg_s}.items():
        known = list(filter(math.isfinite, map(read, stamps_ns)))
        weather[key] = np.percentile(known, (0, 50, 100)).round(1).tolist() if known else None
    return weather | {"wind": around.wind_reference()}
