"""The parts of an OpenLABEL file that are read. What they do not name is passed over."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from reeds_ros.annotation.labels import MOST_CORNERS, LabelClass, Name
from reeds_ros.truth.records import UNLABELLED

WORLD, BODY = "world", "body"
ABSOLUTE = "MODE_POLY2D_ABSOLUTE"
MOST_SYSTEMS = 100

_Number = Annotated[float, Field(allow_inf_nan=False, ge=-1e9, le=1e9)]
_Three = tuple[_Number, _Number, _Number]
_FrameNumber = Annotated[int, Field(ge=0, lt=2**63)]
Coordinates = Annotated[list[_Number], Field(fail_fast=True)]


def _at_most(most: int) -> BeforeValidator:
    """Before the entries are checked, since pydantic keeps a fault for each one that is wrong."""

    def check(given: object) -> object:
        if isinstance(given, dict | list) and len(given) > most:
            raise ValueError(f"should have at most {most:,} entries")
        return given

    return BeforeValidator(check)


Data = Annotated[dict[str, list[Any] | None], _at_most(100)]


@dataclass(frozen=True, slots=True)
class _Attribute:
    name: str = ""
    val: Any = None


_Attributes = Annotated[tuple[_Attribute, ...], Field(fail_fast=True)]


@dataclass(frozen=True, slots=True)
class Attributes:
    text: _Attributes = ()
    num: _Attributes = ()
    boolean: _Attributes = ()
    vec: _Attributes = ()

    def by_name(self) -> dict[str, Any]:
        return {each.name: each.val for each in self.text + self.num + self.boolean + self.vec}


@dataclass(frozen=True, slots=True)
class Cuboid:
    val: Annotated[list[_Number], Field(min_length=9, max_length=10)] | None
    coordinate_system: str | None = None
    attributes: Attributes | None = None


@dataclass(frozen=True, slots=True)
class Polygon:
    """`val` holds text in the modes that are not read."""

    val: Annotated[list[Any], Field(max_length=2 * MOST_CORNERS)]
    mode: str = ABSOLUTE
    closed: bool = True
    coordinate_system: str | None = None
    attributes: Attributes | None = None


@dataclass(frozen=True, slots=True)
class Pose:
    matrix4x4: Annotated[list[_Number], Field(min_length=16, max_length=16)] | None = None
    quaternion: tuple[_Number, _Number, _Number, _Number] | None = None
    euler_angles: _Three | None = None
    sequence: str = "ZYX"
    translation: _Three = (0, 0, 0)


@dataclass(frozen=True, slots=True)
class System:
    type: str = ""
    parent: str | None = None
    pose_wrt_parent: Pose | None = None


@dataclass(frozen=True, slots=True)
class Transform:
    src: str
    dst: str
    transform_src_to_dst: Pose


@dataclass(frozen=True, slots=True)
class _Sync:
    timestamp: Any = None


@dataclass(frozen=True, slots=True)
class _StreamProperties:
    sync: _Sync | None = None


@dataclass(frozen=True, slots=True)
class Stream:
    type: str | None = None
    uri: str | None = None
    stream_properties: _StreamProperties | None = None

    @property
    def timestamp(self) -> object:
        sync = self.stream_properties.sync if self.stream_properties else None
        return sync.timestamp if sync else None


Streams = Annotated[dict[str, Stream], _at_most(MOST_SYSTEMS)]


@dataclass(frozen=True, slots=True)
class FrameProperties:
    timestamp: Any = None
    streams: Streams | None = None
    transforms: Annotated[dict[str, Transform], _at_most(MOST_SYSTEMS)] | None = None
    reviewed_by: Any = None


@dataclass(frozen=True, slots=True)
class Frame:
    frame_properties: FrameProperties | None = None
    objects: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True)
class Sighting:
    """An object in one frame. Its data is checked kind by kind, since most kinds are not read."""

    object_data: Data | None = None


@dataclass(frozen=True, slots=True)
class _Interval:
    frame_start: _FrameNumber
    frame_end: _FrameNumber


@dataclass(frozen=True, slots=True)
class Object:
    type: str
    coordinate_system: str | None = None
    frame_intervals: Annotated[list[_Interval], Field(fail_fast=True)] | None = None
    object_data: Data | None = None


@dataclass(frozen=True)
class Own:
    """What only this project's files have."""

    format: Literal[1]
    run: str
    origin: _Three | None
    classes: Annotated[dict[Name, LabelClass], _at_most(1000)]
    versions: Annotated[dict[int, str], _at_most(UNLABELLED)] = field(default_factory=dict)


@dataclass(frozen=True)
class _Metadata:
    schema_version: str = "1.0.0"
    annotator: str | None = None
    reeds_ros: Own | None = None


@dataclass(frozen=True)
class Document:
    """Objects and frames are checked one at a time, so that the first fault ends the work."""

    metadata: _Metadata = field(default_factory=_Metadata)
    coordinate_systems: Annotated[dict[str, System], _at_most(MOST_SYSTEMS)] | None = None
    streams: Streams | None = None
    objects: dict[str, Any] | None = None
    frames: dict[str, Any] | None = None
    actions: dict[str, Any] | None = None
    contexts: dict[str, Any] | None = None
    events: dict[str, Any] | None = None
    relations: dict[str, Any] | None = None
    tags: dict[str, Any] | None = None


@dataclass(frozen=True)
class Review:
    reviewed_by: Name
