"""The messages that each kind of stream becomes in a bag or a preview."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import av
import numpy as np

from reeds_ros.export import h264
from reeds_ros.export.footage import Footage
from reeds_ros.export.selection import Selection
from reeds_ros.log import Stream, messages
from reeds_ros.log.array_reader import ArrayReader
from reeds_ros.log.calibration import camera_info
from reeds_ros.log.clouds import cloud_message
from reeds_ros.log.image_messages import image_message
from reeds_ros.log.messages import RADAR_SPOKES, VELODYNE_SCAN, message_class, serialize
from reeds_ros.log.sweeps import read_arrays

_ECHO = np.dtype([(name, "<f4") for name in ("x", "y", "z", "intensity", "time")])


class Row(NamedTuple):
    log_time_ns: int
    topic: str
    data: bytes | memoryview


def image_rows(footage: Footage, topic: str, info_topic: str) -> Iterator[Row]:
    """Each frame has a camera info of its own stamp, since image_transport pairs them by that."""
    camera, encoding = footage.camera, footage.form.encoding
    for shot, pixels in footage.frames():
        yield Row(shot.log_time_ns, info_topic, camera_info(camera, shot.stamp_ns))
        image = image_message(shot.stamp_ns, camera.frame_id, pixels, encoding)
        yield Row(shot.log_time_ns, topic, image)


def video_rows(footage: Footage, topic: str, info_topic: str) -> Iterator[Row]:
    """An uncalibrated camera gets no camera info, which viewers would report as an error."""
    width, height = h264.coded_size(footage)
    camera = replace(footage.camera, width=width, height=height)
    encoder = av.VideoCodecContext.create("libx264", "w")
    h264.configure(encoder, footage)
    for shot, packet in h264.packets(encoder, footage):
        if camera.k[0]:
            yield Row(shot.log_time_ns, info_topic, camera_info(camera, shot.time_ns))
        video = message_class(messages.COMPRESSED_VIDEO)(
            messages.time_message(shot.time_ns),
            camera.frame_id,
            np.frombuffer(bytes(packet), np.uint8),
            "h264",
        )
        yield Row(shot.log_time_ns, topic, serialize(video))


def cloud_rows(selection: Selection, stream: Stream, topic: str) -> Iterator[Row]:
    """Of a lidar's packets, or of a radar's spokes or scans."""
    run = selection.run
    if stream.type == RADAR_SPOKES:
        for turn in read_arrays(run, stream, selection.start_ns, selection.end_ns):
            yield Row(turn.stamp_ns, topic, serialize(_echo_cloud(turn.message())))
        return
    reader = ArrayReader(run.deserialize, stream.rate_hz)
    for message in selection.messages([stream.topic]):
        (array,) = reader.add(message)
        cloud = array.message() if stream.type == VELODYNE_SCAN else _echo_cloud(array.message())
        yield Row(message.stamp_ns, topic, serialize(cloud))


def _echo_cloud(scan: Any) -> object:  # noqa: ANN401
    """A point in the middle of each sample of a RadarScan that holds an echo."""
    echoes = scan.echoes.reshape(len(scan.time_s), scan.samples_per_spoke)
    spokes, samples = np.nonzero(echoes)
    range_m = (samples + 0.5) * scan.range_m[spokes] / max(1, scan.samples_per_spoke)
    points = np.zeros(len(spokes), _ECHO)
    points["x"] = range_m * np.cos(scan.azimuth_rad)[spokes]
    points["y"] = range_m * np.sin(scan.azimuth_rad)[spokes]
    points["intensity"], points["time"] = echoes[spokes, samples], scan.time_s[spokes]
    return cloud_message(messages.nanoseconds(scan.header.stamp), scan.header.frame_id, points)
