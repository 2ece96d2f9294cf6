"""Labels as ASAM OpenLABEL 1.0.0."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np

from reeds_ros.annotation.boxes import Floats, seconds_of
from reeds_ros.annotation.classes import UNCLASSIFIED
from reeds_ros.annotation.exchange.openlabel_shapes import ABSOLUTE, BODY, WORLD
from reeds_ros.annotation.exchange.track_poses import all_angles_rad, interpolated
from reeds_ros.annotation.labels import Labels, Track, version_of
from reeds_ros.annotation.recording import MS, Lens, Recording
from reeds_ros.geometry.interpolation import covers, poses_at
from reeds_ros.geometry.lenses import FISHEYE

_Json = dict[str, Any]

_KINDS = {str: "text", bool: "boolean", int: "num", float: "num"}


def openlabel_of(labels: Labels, recording: Recording) -> dict[str, Any]:
    """It has a frame for each whole second of the run, and for each key and mask."""
    marked_ms = {key.time_ms for track in labels.tracks for key in track.keys}
    marked_ms |= {mask.time_ms for track in labels.tracks for mask in track.masks}
    seconds = {*recording.span, *labels.reviews}
    times_ms = sorted({1000 * second for second in seconds} | marked_ms)
    numbers = {time_ms: number for number, time_ms in enumerate(times_ms)}
    frames = _frames(times_ms, labels.reviews, recording)
    for track in labels.tracks:
        for time_ms, kind, shape in chain(_cuboids(track, recording.span), _polygons(track)):
            objects = frames[numbers[time_ms]].setdefault("objects", {})
            data = objects.setdefault(str(track.id), {"object_data": {}})["object_data"]
            data.setdefault(kind, []).append(shape)
    own = labels.model_dump(mode="json", include={"format", "origin", "classes"})
    own["versions"] = {str(track.id): version_of(track) for track in labels.tracks}
    return {
        "openlabel": {
            "metadata": {
                "schema_version": "1.0.0",
                "name": recording.run.id,
                "reeds_ros": {"run": recording.run.id, **own},
            },
            "coordinate_systems": _systems(recording),
            "streams": _streams(recording),
            "frame_intervals": [_interval(0, len(frames) - 1)] if frames else [],
            "objects": {str(track.id): _object(track, numbers) for track in labels.tracks},
            "frames": {str(number): frame for number, frame in enumerate(frames)},
        }
    }


def _attributes(**values: str | float | None) -> _Json:
    found: _Json = {}
    for name, value in values.items():
        if value is not None:
            found.setdefault(_KINDS[type(value)], []).append({"name": name, "val": value})
    return found


def _interval(first: int, last: int) -> _Json:
    return {"frame_start": first, "frame_end": last}


def _matrix(pose: Floats) -> _Json:
    return {"matrix4x4": pose.ravel().tolist()}


def _systems(recording: Recording) -> _Json:
    """A sensor's has the name of its stream, which is how other tools pair the two."""
    placed = {
        mount.topic: {
            "type": "sensor_cs",
            "parent": BODY,
            "children": [],
            "pose_wrt_parent": _matrix(mount.body_from_sensor),
        }
        for mount in recording.mounts
    }
    loose = {"type": "sensor_cs", "parent": "", "children": []}
    return {
        WORLD: {"type": "scene_cs", "parent": "", "children": [BODY]},
        BODY: {"type": "local_cs", "parent": WORLD, "children": list(placed)},
        **placed,
        **{lens.topic: dict(loose) for lens in recording.lenses if not lens.mount},
    }


def _streams(recording: Recording) -> _Json:
    def stream(kind: str, topic: str) -> _Json:
        # The standard asks for no description, but VCD does.
        return {"type": kind, "uri": topic, "description": f"The ROS topic {topic}"}

    cameras = {
        lens.topic: stream("camera", lens.topic) | {"stream_properties": _intrinsics(lens)}
        for lens in recording.lenses
    }
    return cameras | {
        mount.topic: stream(kind, mount.topic)
        for kind, mounts in (("lidar", recording.lidars), ("radar", recording.radars))
        for mount in mounts
    }


def _intrinsics(lens: Lens) -> _Json:
    """VCD spells some keys otherwise than the standard does, so those are given both ways."""
    camera = lens.camera
    size, k = {"width_px": camera.width, "height_px": camera.height}, list(map(float, camera.k))
    d = list(map(float, camera.d))
    if not k[0]:
        return {"intrinsics_custom": size}
    if camera.distortion_model == FISHEYE:
        focus = {"focal_length_x": k[0], "focal_length_y": k[4]}
        centre = {"center_x_px": k[2], "center_y_px": k[5], "center_x": k[2], "center_y": k[5]}
        more = {"lens_coeffs": d, "lens_coeffs_1xN": [1.0, *d], "model": "kannala"}
        return {"intrinsics_fisheye": size | focus | centre | more}
    matrix, d = [*k[:3], 0.0, *k[3:6], 0.0, *k[6:], 0.0], d + [0.0] * (5 - len(d))
    standard = {"camera_matrix": matrix, "distortion_coeffs": d}
    vcd = {"camera_matrix_3x4": matrix, "distortion_coeffs_1xN": d}
    return {"intrinsics_pinhole": size | standard | vcd}


def _frames(times_ms: list[int], reviews: Mapping[int, str], recording: Recording) -> list[_Json]:
    path, times_ns = recording.poses.trajectory, np.array(times_ms, np.int64) * MS
    posed = covers(path, times_ns)
    poses = iter(poses_at(path, times_ns[posed]))
    frames = []
    for time_ms, has_pose in zip(times_ms, posed, strict=True):
        second, rest_ms = divmod(time_ms, 1000)
        properties: _Json = {"timestamp": f"{second}.{rest_ms:03}"}
        if has_pose:
            pose = {"src": BODY, "dst": WORLD, "transform_src_to_dst": _matrix(next(poses))}
            properties["transforms"] = {f"{BODY}_to_{WORLD}": pose}
        if not rest_ms and second in reviews:
            properties["reviewed_by"] = reviews[second]
        frames.append({"frame_properties": properties})
    return frames


def _object(track: Track, numbers: Mapping[int, int]) -> _Json:
    intervals: list[_Json] = []
    absent = True
    for key in track.keys:
        first = numbers[key.time_ms] if absent else intervals.pop()["frame_start"]
        intervals.append(_interval(first, numbers[key.time_ms]))
        absent = key.leaves
    kind = track.class_name or UNCLASSIFIED
    return {
        "name": f"{kind}_{track.id}",
        "type": kind,
        "frame_intervals": intervals,
        "object_data": _attributes(
            track_id=track.id,
            source=track.source,
            author=track.author,
            reviewed_by=track.reviewed_by,
        ),
        "object_data_pointers": {"box": {"type": "cuboid", "frame_intervals": intervals}},
    }


def _cuboids(track: Track, span: range) -> Iterator[tuple[int, str, _Json]]:
    def cuboid(pose: list[float], attributes: _Json) -> _Json:
        val = [*pose, *track.size_m]
        return {"name": "box", "coordinate_system": WORLD, "val": val, "attributes": attributes}

    for key in track.keys:
        attributes = _attributes(
            source=key.source,
            author=key.author,
            basis=key.basis,
            deviation_m=key.deviation_m or None,
            leaves=key.leaves or None,
        )
        yield key.time_ms, "cuboid", cuboid([*key.centre_m, *key.angles_rad], attributes)
    seconds_ms = {1000 * second for second in seconds_of(track, span)}
    if times_ms := sorted(seconds_ms - {key.time_ms for key in track.keys}):
        _, centres_m, turns = interpolated(track.keys, times_ms)
        poses = np.column_stack([centres_m, all_angles_rad(turns)]).round(6).tolist()
        for time_ms, pose in zip(times_ms, poses, strict=True):
            yield time_ms, "cuboid", cuboid(pose, _attributes(interpolated=True))


def _polygons(track: Track) -> Iterator[tuple[int, str, _Json]]:
    for mask in track.masks:
        for number, polygon in enumerate(mask.polygons_px):
            shape = {
                "name": f"mask {mask.camera} {number}",
                "coordinate_system": mask.camera,
                "mode": ABSOLUTE,
                "closed": True,
                "val": [value for corner in polygon for value in corner],
                "attributes": _attributes(source=mask.source, author=mask.author),
            }
            yield mask.time_ms, "poly2d", shape
