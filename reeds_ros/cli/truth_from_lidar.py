"""The part of `reeds truth` that derives maps and a surface from the lidars."""

import argparse
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from reeds_ros.calibration.lidar_truth.camera_maps import usable_camera
from reeds_ros.calibration.lidar_truth.derivation import Order, Part, left_out_text
from reeds_ros.calibration.lidar_truth.surroundings import Boat
from reeds_ros.cli.terminal import non_negative
from reeds_ros.errors import DataError, UsageError, suggest
from reeds_ros.log import Run
from reeds_ros.log.messages import POINT_CLOUD
from reeds_ros.log.placed_sweeps import topics_of
from reeds_ros.truth import MapKind, MapTruth, SurfaceTruth, Truth

_KINDS = ("depth", "disparity", "flow", "surface")
_OPTIONS = ("keep_poses", "replace", "camera", "lidar", "hull_radius_m", "water_m")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, boat = parser.add_argument_group("truth from lidar").add_argument, Boat()
    add("--derive", type=_kinds, metavar="KINDS", help=f"all, or some of {','.join(_KINDS)}")
    flag: dict[str, Any] = {"action": "store_true", "default": None}
    add("--keep-poses", **flag, help="use the run's true poses, and compute none")
    add("--replace", **flag, help="even what came from the simulator or a data set")
    topics: dict[str, Any] = {"action": "append", "metavar": "TOPIC"}
    add("--camera", **topics, help="for depth and flow (default: the roles camera and left)")
    add("--lidar", **topics, help="default: every one")
    own = f"returns this near base_link are the boat's own (default: {boat.hull_radius_m})"
    add("--hull-radius-m", type=non_negative, metavar="M", help=own)
    wet = f"returns below this mean height in base_link are water (default: {boat.water_m})"
    add("--water-m", type=float, metavar="M", help=wet)


def check(arguments: argparse.Namespace) -> None:
    given = [name for name in _OPTIONS if getattr(arguments, name) is not None]
    if given and not arguments.derive:
        raise UsageError(f"--{given[0].replace('_', '-')} needs --derive")
    if arguments.derive and arguments.out:
        raise UsageError("--out writes only poses, so it cannot go with --derive")
    if not math.isfinite(arguments.water_m or 0):
        raise UsageError("--water-m must be a height in metres")


def order_of(run: Run, arguments: argparse.Namespace) -> Order:
    """`all` is what the run's sensors allow."""
    if not (lidars := _topics(run, arguments.lidar) or topics_of(run, POINT_CLOUD)):
        raise DataError(run.path, "it has no lidar to derive truth from")
    roles = {role: topic for role, topic in run.roles.items() if topic in run.streams}
    usual = [roles[role] for role in ("camera", "left") if role in roles]
    cameras = _topics(run, arguments.camera or usual)
    left = [roles["left"]] if {"left", "right"} <= roles.keys() else []
    maps = []
    for kind, topics in {"depth": cameras, "disparity": left, "flow": cameras}.items():
        if kind in arguments.derive and not topics:
            need = "the roles left and right" if kind == "disparity" else "a camera; give --camera"
            raise UsageError(f"in {run.path}, {kind} needs {need}")
        if {kind, "all"} & arguments.derive:
            maps += [(MapKind(kind), topic) for topic in topics]
    for _, topic in maps:
        usable_camera(run, topic)
    sizes = {name: getattr(arguments, name) for name in ("hull_radius_m", "water_m")}
    boat = Boat(**{name: value for name, value in sizes.items() if value is not None})
    has_surface = bool({"surface", "all"} & arguments.derive)
    return Order(lidars, maps, roles.get("right", ""), has_surface, boat)


def without_ordered(truth: Truth, order: Order, *, replaces_any: bool) -> Truth:
    """What carries over. Truth from elsewhere is taken to be better than a lidar's."""
    going: list[MapTruth | SurfaceTruth] = [
        each for each in truth.maps if (each.kind, each.topic) in order.maps
    ]
    going += [truth.surface] if truth.surface and order.surface else []
    if (foreign := [each for each in going if not each.made_from]) and not replaces_any:
        names = ", ".join(map(name_of, foreign))
        raise UsageError(
            f"the run has truth that did not come from its lidar: {names}. "
            "Derive only other kinds, or give --replace; the earlier version stays"
        )
    maps = [each for each in truth.maps if each not in going]
    return replace(truth, maps=maps, surface=None if order.surface else truth.surface)


def with_parts(truth: Truth, parts: Sequence[Part]) -> Truth:
    maps = [part.truth for part in parts if isinstance(part.truth, MapTruth)]
    surfaces = (part.truth for part in parts if isinstance(part.truth, SurfaceTruth))
    return replace(truth, maps=[*truth.maps, *maps], surface=next(surfaces, truth.surface))


def name_of(truth: MapTruth | SurfaceTruth) -> str:
    return f"{truth.kind} of {truth.topic}" if isinstance(truth, MapTruth) else "surface"


def untimed_text(run: Run, order: Order) -> Iterator[str]:
    for topic in order.lidars:
        first = next(run.clouds(topic), None)
        if first and "time" not in (first[1].dtype.names or ()):
            yield f"the points of {topic} have no time, so they are not corrected for motion"


def facts_of(part: Part) -> dict[str, Any]:
    truth = part.truth
    assert truth.made_from is not None
    return {
        "kind": truth.kind.value if isinstance(truth, MapTruth) else "surface",
        "topic": truth.topic if isinstance(truth, MapTruth) else None,
        "streams": truth.made_from.streams,
        "count": part.count,
        "points": part.points,
        "left_out": dict(part.left_out),
    }


def line_of(part: Part) -> str:
    assert part.truth.made_from is not None
    size = f"{part.points} points of {part.count} seconds"
    if isinstance(part.truth, MapTruth):
        size = f"{part.count} maps of about {part.points // part.count} pixels"
    line = f"Derived the {name_of(part.truth)}: {size}, from "
    line += ", ".join(part.truth.made_from.streams)
    return f"{line}; left out {left_out_text(part.left_out)}" if part.left_out else line


def _kinds(text: str) -> set[str]:
    kinds = {word.strip() for word in text.split(",")}
    for wrong in sorted(kinds - {*_KINDS, "all"}):
        hint = suggest(wrong, [*_KINDS, "all"])
        raise argparse.ArgumentTypeError(f"{wrong!r:.60} cannot be derived; {hint}")
    return kinds


def _topics(run: Run, names: Sequence[str] | None) -> list[str]:
    return sorted({run.stream(name).topic for name in names or ()})
