"""Tracks from an OpenLABEL file, this project's or another tool's."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import Any

from reeds_ros.annotation.boxes import keys_around
from reeds_ros.annotation.classes import UNCLASSIFIED, Classes, class_key
from reeds_ros.annotation.exchange import openlabel_shapes as shapes
from reeds_ros.annotation.exchange.label_file import Imported, LabelFile
from reeds_ros.annotation.exchange.mask_frames import mask_time_ms
from reeds_ros.annotation.exchange.openlabel_frames import Frame, read_frames
from reeds_ros.annotation.exchange.openlabel_systems import Systems, is_unit
from reeds_ros.annotation.exchange.openlabel_tracks import Placed, Stays, keys_of, size_of
from reeds_ros.annotation.labels import Mask, Track
from reeds_ros.annotation.recording import Recording
from reeds_ros.annotation.store import other_world_text
from reeds_ros.errors import suggest
from reeds_ros.truth.records import UNLABELLED

MOST_CUBOIDS = 1_000_000

# An object's data in one frame: the frame's rank in the file, the data's place, and the data.
_Seen = tuple[int, str, shapes.Data]

_OF_MASKS = ("source", "author")
_OF_KEYS = (*_OF_MASKS, "basis", "deviation_m", "leaves")
_OF_TRACKS = (*_OF_MASKS, "track_id", "reviewed_by")
_ATTRIBUTES = ("text", "num", "boolean", "vec")
_SHAPES = ("bbox", "rbbox", "point2d", "point3d", "poly3d", "mesh", "image", "mat", "binary")
_NO_ATTRIBUTES = "attributes left out, since labels have no place for them"


def read_openlabel(
    file: LabelFile, given: object, recording: Recording, classes: Classes, tracks: Sequence[Track]
) -> Imported:
    document = file.checked("openlabel", given, shapes.Document)
    if (version := document.metadata.schema_version).split(".")[0] != "1":
        cause = f"version {version!r:.60} is not read; export it as OpenLABEL 1.0.0"
        raise file.fault("openlabel.metadata.schema_version", cause)
    if (own := document.metadata.reeds_ros) and own.origin != recording.poses.origin:
        raise file.fault("openlabel.metadata.reeds_ros.origin", other_world_text(own.origin))
    for kind in ("actions", "contexts", "events", "relations", "tags"):
        file.note(
            f"{kind} left out, since only objects are read", len(getattr(document, kind) or ())
        )
    reader = _Reader(file, document, recording, classes)
    found, reviews = reader.tracks(tracks), reader.reviews()
    versions = own.versions if own and reader.of_this_run else {}
    return Imported(found, reviews, own.classes if own else {}, file.notes, versions)


class _Reader:
    def __init__(
        self, file: LabelFile, document: shapes.Document, recording: Recording, classes: Classes
    ) -> None:
        self.file, self.recording, self.objects = file, recording, document.objects or {}
        file.limit("openlabel.objects", len(self.objects), UNLABELLED - 1, "objects")
        self.own = own = document.metadata.reeds_ros
        self.of_this_run = own is not None and own.run == recording.run.id
        self.classes = {*classes, *(own.classes if own else ())}
        self.made = file.made(document.metadata.annotator).model_dump()
        given = document.frames or {}
        self.frames = read_frames(file, given, recording, of_this_run=self.of_this_run)
        self.numbers = [frame.number for frame in self.frames]
        self.systems = Systems(file, document, recording)
        self.cuboids = 0

    def reviews(self) -> dict[int, str]:
        found = {}
        for frame in self.frames:
            if (reviewer := frame.properties.reviewed_by) is None or frame.time_ms is None:
                continue
            second, rest_ms = divmod(round(frame.time_ms), 1000)
            if rest_ms or not self.of_this_run:
                self.file.note("reviews left out, since they are not of this run's whole seconds")
                continue
            place, fields = f"{frame.place}.frame_properties", {"reviewed_by": reviewer}
            found[second] = self.file.checked(place, fields, shapes.Review).reviewed_by
        return found

    def tracks(self, existing: Sequence[Track]) -> list[Track]:
        found: list[tuple[str, Track, bool]] = []
        kept: set[int] = set()
        for uid, seen in self._seen().items():
            place = f"openlabel.objects.{uid}"
            if made := self._track(place, self.objects[uid], seen):
                track, has_id = made
                if has_id and track.id in kept:
                    raise self.file.fault(place, f"another object has the track_id {track.id} too")
                kept |= {track.id} if has_id else set()
                found.append((place, track, has_id))
        last = max(kept | {track.id for track in existing}, default=0)
        tracks = []
        for place, track, has_id in found:
            if not has_id and (last := last + 1) >= UNLABELLED:
                raise self.file.fault(place, f"no id is left for it: they end at {UNLABELLED - 1}")
            tracks.append(track if has_id else track.model_copy(update={"id": last}))
        return tracks

    def _seen(self) -> dict[str, list[_Seen]]:
        seen: dict[str, list[_Seen]] = {uid: [] for uid in self.objects}
        for rank, frame in enumerate(self.frames):
            for uid, value in frame.objects.items():
                place = f"{frame.place}.objects.{uid}"
                if uid not in seen:
                    raise self.file.fault(place, "it is not among openlabel.objects")
                data = self.file.checked(place, value, shapes.Sighting).object_data
                seen[uid].append((rank, f"{place}.object_data", data or {}))
        return seen

    def _track(self, place: str, value: object, seen: list[_Seen]) -> tuple[Track, bool] | None:
        """Also tells whether its id is its own."""
        given = self.file.checked(place, value, shapes.Object)
        static, static_place = given.object_data or {}, f"{place}.object_data"
        if not (cuboids := list(self._cuboids(place, given, seen))):
            self.file.note("objects left out, since they have no cuboid")
            return None
        for data in (static, *(data for _, _, data in seen)):
            self._note_unread(data, is_static=data is static)
        lists = {kind: static[kind] for kind in _ATTRIBUTES if static.get(kind)}
        attributes = self.file.checked(static_place, lists, shapes.Attributes).by_name()
        said = self._said(attributes, _OF_TRACKS)
        keys, edited = keys_of(self.file, cuboids)
        if edited:
            self.file.note("objects with interpolated or static cuboids that had to become keys")
        if (edited or not self.of_this_run) and said.pop("reviewed_by", None):
            self.file.note("reviews of tracks left out, since the track or the run is another")
        own_id = said.pop("track_id", None)
        has_id = self.of_this_run and own_id is not None
        fields = said | {
            "id": own_id if has_id else 1,
            "class_name": self._class(f"{place}.type", given.type),
            "size_m": size_of(self.file, cuboids),
            "keys": keys,
        }
        track = self.file.checked(place, fields, Track, made=True)
        if masks := self._masks(track, seen):
            track = self.file.checked(place, fields | {"masks": masks}, Track, made=True)
        return track, has_id

    def _note_unread(self, data: shapes.Data, *, is_static: bool) -> None:
        for kind, entries in data.items():
            if kind in _ATTRIBUTES:
                self.file.note(_NO_ATTRIBUTES, 0 if is_static else len(entries or ()))
            elif kind == "poly2d" and is_static:
                self.file.note("polygons left out, since they are in no frame", len(entries or ()))
            elif kind not in ("cuboid", "poly2d"):
                name = kind if kind in _SHAPES else "other"
                cause = "since only cuboid and poly2d are read"
                self.file.note(f"{name} shapes left out, {cause}", len(entries or ()))

    def _said(self, attributes: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
        """Another tool may mean anything by these names, so they count only in our own files."""
        said = {name: attributes[name] for name in names if self.own and name in attributes}
        unread = attributes.keys() - said.keys() - {"stream", "interpolated"}
        self.file.note(_NO_ATTRIBUTES, len(unread))
        return self.made | said

    def _class(self, place: str, name: str) -> str | None:
        if name in self.classes:
            return name
        if (key := class_key(name)) in self.classes:
            return key
        if key in ("", UNCLASSIFIED):
            return None
        advice = f"{suggest(key[:100], self.classes)} (a classes file can add one)"
        raise self.file.fault(place, f"{name!r:.60} is no known class; {advice}")

    def _cuboids(self, place: str, given: shapes.Object, seen: list[_Seen]) -> Iterator[Placed]:
        intervals = [(each.frame_start, each.frame_end) for each in given.frame_intervals or ()]
        if any(first > last for first, last in intervals):
            raise self.file.fault(f"{place}.frame_intervals", "one ends before it starts")
        # With no intervals, it is absent in those of the file's frames that do not list it.
        stays = Stays(intervals or [(rank, rank) for rank, _, _ in seen])
        moves = False
        for rank, data_place, data in seen:
            frame = self.frames[rank]
            stay = stays.of(frame.number if intervals else rank)
            for at, cuboid in self._checked_cuboids(data_place, data):
                moves = True
                yield self._placed(at, cuboid, given, frame, stay)
        static = list(self._checked_cuboids(f"{place}.object_data", given.object_data or {}))
        unused = len(static) if moves else len(static[1:])
        self.file.note("static cuboids left out, since their object has others", unused)
        if static and not moves:
            yield from self._static(*static[0], given, stays.intervals if intervals else None)

    def _static(
        self,
        place: str,
        cuboid: shapes.Cuboid,
        given: shapes.Object,
        intervals: list[tuple[int, int]] | None,
    ) -> Iterator[Placed]:
        """It is in each frame of its intervals, or with none there all through the run."""
        if intervals is None and not self.frames:
            span = self.recording.span
            for second in sorted({*span[:1], *span[-1:]}):
                yield self._placed(place, cuboid, given, 1000 * second, 0)
            return
        for stay, (first, last) in enumerate(intervals or [(0, self.numbers[-1])]):
            frames = self.frames[
                bisect_left(self.numbers, first) : bisect_right(self.numbers, last)
            ]
            if not frames:
                cause = f"the file has none of its frames {first} to {last}, to tell their time"
                raise self.file.fault(place, cause)
            for frame in frames:
                inner = frame is not frames[0] and frame is not frames[-1]
                yield self._placed(place, cuboid, given, frame, stay, derived=inner)

    def _checked_cuboids(
        self, place: str, data: shapes.Data
    ) -> Iterator[tuple[str, shapes.Cuboid]]:
        for number, value in enumerate(data.get("cuboid") or ()):
            cuboid = self.file.checked(at := f"{place}.cuboid[{number}]", value, shapes.Cuboid)
            if cuboid.val is None:
                self.file.note("cuboids left out, since they have no values")
            elif len(cuboid.val) == 10 and not is_unit(cuboid.val[3:7]):
                cause = "its quaternion is not of length 1; the order is x y z qx qy qz qw sx sy sz"
                raise self.file.fault(f"{at}.val", cause)
            elif min(cuboid.val[-3:]) <= 0:
                raise self.file.fault(f"{at}.val", "its last three, the size, should be above 0")
            else:
                yield at, cuboid

    def _placed(
        self,
        place: str,
        cuboid: shapes.Cuboid,
        given: shapes.Object,
        when: Frame | int,
        stay: int,
        *,
        derived: bool = False,
    ) -> Placed:
        self.cuboids += 1
        self.file.limit("", self.cuboids, MOST_CUBOIDS, "cuboids in all its frames")
        attributes = cuboid.attributes.by_name() if cuboid.attributes else {}
        system = cuboid.coordinate_system or given.coordinate_system
        # Kognic names the sensor in an attribute, and has a cuboid's length along y.
        if faces_y := not system and "stream" in attributes:
            self.file.note("cuboids taken to face along y, since they name a stream as Kognic's do")
        name = self.systems.named(place, system or attributes.get("stream"))
        frame = when if isinstance(when, Frame) else None
        time_ms = self.systems.time_ms(when, name) if isinstance(when, Frame) else when
        pose = self.systems.world_from(place, name, frame, time_ms)
        said = self._said(attributes, _OF_KEYS)
        if self.own and "source" in attributes:
            said.setdefault("leaves", False)
        derived = derived or attributes.get("interpolated") is True
        return Placed(place, time_ms, stay, cuboid.val or [], pose, said, derived, faces_y)

    def _masks(self, track: Track, seen: list[_Seen]) -> list[Mask]:
        """The polygons of one camera and frame make one mask."""
        found: dict[tuple[str, int], tuple[str, dict[str, Any]]] = {}
        for rank, data_place, data in seen:
            for number, value in enumerate(data.get("poly2d") or ()):
                place = f"{data_place}.poly2d[{number}]"
                polygon = self.file.checked(place, value, shapes.Polygon)
                attributes = polygon.attributes.by_name() if polygon.attributes else {}
                name = polygon.coordinate_system or str(attributes.get("stream"))
                if polygon.mode != shapes.ABSOLUTE or not polygon.closed:
                    self.file.note(
                        f"polygons left out, since they are open or not {shapes.ABSOLUTE}"
                    )
                elif len(polygon.val) % 2:
                    raise self.file.fault(f"{place}.val", "it has an odd count of numbers")
                elif shot := self._shot(track, self.frames[rank], name):
                    fields: dict[str, Any] = self._said(attributes, _OF_MASKS) | {"polygons_px": []}
                    values = self.file.checked(f"{place}.val", polygon.val, shapes.Coordinates)
                    corners = list(zip(values[::2], values[1::2], strict=True))
                    found.setdefault(shot, (place, fields))[1]["polygons_px"].append(corners)
        return [
            self.file.checked(place, fields | {"camera": camera, "time_ms": at_ms}, Mask, made=True)
            for (camera, at_ms), (place, fields) in found.items()
        ]

    def _shot(self, track: Track, frame: Frame, name: str) -> tuple[str, int] | None:
        """A mask's camera and time."""
        topic = self.systems.topics.get(name)
        lens = next((each for each in self.recording.lenses if each.topic == topic), None)
        time_ms = self.systems.time_ms(frame, name)
        if lens and self.of_this_run:
            return lens.topic, time_ms
        stamp_ms = round(frame.stamps_ms.get(name, time_ms))
        if not (lens and (shot := self.recording.shot(lens, stamp_ms))):
            self.file.note("polygons left out, since they are in no frame of the run's cameras")
        elif not keys_around(track, time_ms := mask_time_ms(self.recording, shot)):
            self.file.note("polygons left out, since their object has no box at that time")
        else:
            return lens.topic, time_ms
        return None
