"""Which topics a bag or a preview gets, and their messages in order of log time."""

import heapq
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter

from reeds_ros.errors import DataError, UsageError
from reeds_ros.export import tracks, truth_tracks
from reeds_ros.export.footage import CAMERA_TYPES, Footage, footage_of
from reeds_ros.export.latching import held_before, latched_topics
from reeds_ros.export.selection import Selection
from reeds_ros.export.tracks import Row
from reeds_ros.export.trajectories import true_poses
from reeds_ros.log import Calibration, Run, Stream, messages
from reeds_ros.log.array_reader import LAYOUT_TYPES
from reeds_ros.log.bag_metadata import Topic
from reeds_ros.log.box_truth import DETECTIONS
from reeds_ros.log.calibration import camera_info_topic
from reeds_ros.log.clouds import parse_packets
from reeds_ros.log.messages import CAMERA_INFO, IMAGE, POINT_CLOUD, TF_MESSAGE, TF_STATIC_TOPIC
from reeds_ros.log.stored_calibration import InvalidCalibrationError, stored_transforms


class Contents:
    """`define` gives the definition to copy a stream under, or raises ValueError to say why not."""

    def __init__(
        self,
        selection: Selection,
        define: Callable[[Stream], messages.Definition],
        *,
        preview: bool,
    ) -> None:
        self.topics: dict[str, Topic] = {}
        self._selection = selection
        self._preview = preview
        self._latched = latched_topics(selection.run)
        self._standing: list[Row] = []  # what holds from before the span
        self._sources: list[Iterable[Row]] = [self._standing]
        self._details: dict[str, str] = {}
        self._made_from: dict[str, Stream] = {}
        request = selection.request
        # Raw pictures that need no change are copied, so depth and other encodings survive.
        is_converted = bool(request.preset or request.encoding)
        as_stored = not (preview or is_converted)
        cameras = [
            each
            for each in selection.streams
            if each.type in CAMERA_TYPES
            and not (as_stored and each.type == IMAGE)
            and (is_converted or not _is_compressed_depth(selection.run, each))
        ]
        all_footage = footage_of(selection, cameras, viewing=preview, small=preview)
        others = self._without_stale_boxes(self._others(cameras, all_footage), all_footage)
        sweeps = list(filter(self._becomes_clouds, others))
        self._add_transforms()
        self._add_copies([each for each in others if each not in sweeps], define)
        for stream in sweeps:
            name = re.sub(r"(?<=[/_])(packets|spokes|scan)$", "points", stream.topic)
            topic = self._add(name if name != stream.topic else f"{name}/points", POINT_CLOUD)
            self._sources.append(tracks.cloud_rows(selection, stream, topic))
            self._details[topic] = f"from {stream.topic}"
            self._made_from[topic] = stream
        infos = Counter(camera_info_topic(each.stream.topic) for each in all_footage)
        for footage in all_footage:
            self._add_camera(
                footage, shares_info=infos[camera_info_topic(footage.stream.topic)] > 1
            )
        if request.with_truth:
            self._add_truth(self._labelled(all_footage) if as_stored else all_footage)

    def rows(self) -> Iterator[tuple[Topic, Row]]:
        """Once they are all given, the selection's report lists them."""
        selection, counts = self._selection, Counter[str]()
        for row in heapq.merge(*self._sources, key=attrgetter("log_time_ns")):
            yield self.topics[row.topic], row
            counts[row.topic] += 1
            selection.reached(row.log_time_ns)
        for name, stream in self._made_from.items():
            if not counts[name]:
                selection.leave_out(stream, "no turn starts and no tick falls in this span")
        if counts.total() == (0 if selection.named else len(self._standing)):
            raise selection.nothing_to_export("stream")
        for name, count in sorted(counts.items()):
            detail = f", {self._details[name]}" if name in self._details else ""
            selection.report.written[name] = f"{count} {self.topics[name].type}{detail}"

    def _others(self, cameras: list[Stream], all_footage: list[Footage]) -> list[Stream]:
        """The streams in the span that are neither pictures to convert nor written anew."""
        run, streams = self._selection.run, self._selection.streams
        remade = {run.find_stream(camera_info_topic(each.stream.topic)) for each in all_footage}
        remade |= {each for each in streams if _is_static(each)}
        infos = [
            info
            for each in streams
            if each.type in CAMERA_TYPES
            and each not in cameras
            and (info := run.find_stream(camera_info_topic(each.topic)))
        ]
        remade = {each for each in remade if each and each.type in (CAMERA_INFO, TF_MESSAGE)}
        others = dict.fromkeys([*(each for each in streams if each not in remade), *infos])
        return [
            each
            for each in others
            if each not in cameras and (self._held(each) or self._selection.has_messages(each))
        ]

    def _without_stale_boxes(
        self, streams: list[Stream], all_footage: list[Footage]
    ) -> list[Stream]:
        """Boxes do not say reliably whose pixels they are in, so they are not rescaled."""
        if all(each.form.size == (each.source.width, each.source.height) for each in all_footage):
            return streams
        why = "its boxes are in the source's pixels; a preset such as source@native keeps them"
        for stream in streams:
            if stream.type == DETECTIONS:
                self._selection.leave_out(stream, why)
        return [each for each in streams if each.type != DETECTIONS]

    def _becomes_clouds(self, stream: Stream) -> bool:
        """The packets of a lidar that is not decoded here are copied, for its own driver."""
        run = self._selection.run
        if stream.type == messages.VELODYNE_SCAN:
            first = next(run.messages([stream.topic]))
            scan = run.deserialize(first)
            try:
                parse_packets(first, scan)
            except DataError as error:
                self._selection.report.notes.append(f"{stream.topic} stays packets: {error.cause}.")
                return False
        return stream.type in LAYOUT_TYPES and stream.type != POINT_CLOUD

    def _held(self, stream: Stream) -> Row | None:
        """What a latched stream said before the span."""
        run, start_ns = self._selection.run, self._selection.start_ns
        if stream.topic not in self._latched or not stream.messages:
            return None
        data = held_before(run, stream, start_ns)
        return None if data is None else Row(start_ns, stream.topic, data)

    def _add(
        self,
        name: str,
        type_name: str,
        definition: messages.Definition | None = None,
        *,
        latched: bool = False,
    ) -> str:
        """Returns the topic's name, which is absolute and no other's."""
        absolute = "/" + name.removeprefix("/")
        if (name := re.sub(r"[^/\w]|(?<=/)(?=\d)", "_", absolute, flags=re.ASCII)) != absolute:
            self._selection.report.notes.append(f"{absolute} is {name}, a name that ROS 2 allows.")
        while name in self.topics:
            name += "_2"
        definition = definition or messages.definition(type_name)
        self.topics[name] = Topic(len(self.topics) + 1, name, type_name, definition, latched)
        return name

    def _add_transforms(self) -> None:
        """All in one message at the start, with the newest calibration over what was stored."""
        run, start_ns = self._selection.run, self._selection.start_ns
        found = list(run.calibration.transforms) if run.calibration_hash else []
        try:
            found = [*stored_transforms(run), *found]
        except InvalidCalibrationError as error:
            for stream in filter(_is_static, run.streams.values()):
                self._selection.leave_out(stream, error.cause)
        if transforms := list({each.child: each for each in found}.values()):
            topic = self._add(TF_STATIC_TOPIC, TF_MESSAGE, latched=True)
            data = Calibration(transforms=transforms).tf_static(start_ns)
            self._standing.append(Row(start_ns, topic, data))

    def _add_copies(
        self, streams: list[Stream], define: Callable[[Stream], messages.Definition]
    ) -> None:
        selection, names = self._selection, {}
        for stream in streams:
            try:
                definition = define(stream)
            except ValueError as error:
                selection.leave_out(stream, str(error))
                continue
            latched = stream.topic in self._latched
            names[stream.topic] = self._add(stream.topic, stream.type, definition, latched=latched)
            if held := self._held(stream):
                self._standing.append(held._replace(topic=names[stream.topic]))
        stored = selection.messages(list(names)) if names else ()
        self._sources.append(Row(each.stamp_ns, names[each.topic], each.data) for each in stored)

    def _add_camera(self, footage: Footage, *, shares_info: bool) -> None:
        stored = footage.stream.topic
        name = re.sub(r"(?<=.)/(compressed|encoded)$", "", stored)
        topic = self._add(name, messages.COMPRESSED_VIDEO if self._preview else IMAGE)
        beside = "/" + camera_info_topic(stored).removeprefix("/")
        is_free = not shares_info and beside not in self.topics
        info_topic = self._add(beside if is_free else f"{topic}/camera_info", CAMERA_INFO)
        make_rows = tracks.video_rows if self._preview else tracks.image_rows
        self._sources.append(make_rows(footage, topic, info_topic))
        self._made_from[topic] = footage.stream
        self._details[topic] = footage.describe() + " as lossy H.264" * self._preview

    def _labelled(self, all_footage: list[Footage]) -> list[Footage]:
        """With the cameras whose pictures are copied, where those have true boxes."""
        labelled = self._selection.run.truth().boxes_2d
        raw = [s for s in self._selection.streams if s.type == IMAGE and s.topic in labelled]
        return all_footage + footage_of(self._selection, raw)

    def _add_truth(self, all_footage: list[Footage]) -> None:
        selection, truth = self._selection, self._selection.run.truth()
        labelled = [each for each in all_footage if each.stream.topic in truth.boxes_2d]
        if not truth.poses and not labelled:
            raise UsageError(f"{selection.run.path} has no truth for what is exported")
        if truth.poses:
            topic = self._add("/truth/odometry", truth_tracks.ODOMETRY)
            self._sources.append(truth_tracks.pose_rows(true_poses(selection), topic))
        for footage in labelled:
            boxes = truth.boxes_2d[footage.stream.topic]
            topic = self._add(f"/truth/{footage.stream.topic.strip('/')}/boxes", DETECTIONS)
            self._sources.append(truth_tracks.box_rows(boxes, footage, topic))
            self._details[topic] = f"labelled by {boxes.labelled_by}"


def _is_static(stream: Stream) -> bool:
    return stream.type == TF_MESSAGE and f"/{stream.topic.removeprefix('/')}" == TF_STATIC_TOPIC


def _is_compressed_depth(run: Run, stream: Stream) -> bool:
    if stream.type != messages.COMPRESSED_IMAGE or not stream.messages:
        return False
    first = next(run.messages([stream.topic]))
    try:
        return "compressedDepth" in run.deserialize(first).format
    except DataError:  # it is left out as a camera, with this cause
        return False
