"""What a run's labels hold. Times are milliseconds since 1970, by the clock of the true poses."""

import hashlib
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from reeds_ros.truth.records import UNLABELLED

MOST_KEYS, MOST_MASKS, MOST_CORNERS = 100_000, 10_000, 20_000
LAST_MS = 2**42

Source = Literal["program", "person"]
TimeMs = Annotated[int, Field(ge=0, le=LAST_MS)]
# It is also the track's number in an instance mask.
TrackId = Annotated[int, Field(ge=1, lt=UNLABELLED)]
Name = Annotated[str, Field(min_length=1, max_length=100, pattern=r"^[^\x00-\x1f\x7f]*$")]
_Place = Annotated[float, Field(ge=-1e8, le=1e8)]
_Side = Annotated[float, Field(ge=0.01, le=5000)]
_Angle = Annotated[float, Field(ge=-100, le=100)]
_Pixel = Annotated[float, Field(ge=-1e5, le=1e5)]
Centre = tuple[_Place, _Place, _Place]
Size = tuple[_Side, _Side, _Side]
Angles = tuple[_Angle, _Angle, _Angle]
Polygon = Annotated[tuple[tuple[_Pixel, _Pixel], ...], Field(min_length=1, max_length=MOST_CORNERS)]
Polygons = Annotated[tuple[Polygon, ...], Field(min_length=1, max_length=1000)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class LabelClass(Record):
    """`size_m` is what a new box has. Of the classes with a ship's AIS type, it gets that with the
    greatest `ais_least_length_m` that it reaches."""

    model_config = ConfigDict(extra="forbid")

    size_m: Size = (5, 2, 2)
    blur: bool = True
    ais_types: tuple[Annotated[int, Field(ge=1, le=255)], ...] = ()
    ais_least_length_m: float = Field(default=0, ge=0)


class Made(Record):
    source: Source
    author: Name


class Key(Made):
    """A box's pose in the world: its length is along x, and it turns by roll, pitch, then yaw.

    `deviation_m` is that of the centre, and `basis` what a program made it from. A track that
    `leaves` is absent until its next key.
    """

    time_ms: TimeMs
    centre_m: Centre
    angles_rad: Angles
    deviation_m: float = Field(default=0, ge=0, le=1e6)
    basis: Literal["ais", "lidar", "ais+lidar"] | None = None
    leaves: bool = False


class Mask(Made):
    """What lies in an odd number of the polygons. The first pixel's centre is (0, 0)."""

    camera: Name
    time_ms: TimeMs
    polygons_px: Polygons


class Track(Made):
    """One object. Its `source` and `author` are those of its class, size and extent.

    With no class it is a proposal. `reviewed_by` has looked it over from end to end.
    """

    id: TrackId
    class_name: Name | None = None
    size_m: Size
    keys: tuple[Key, ...] = Field(min_length=1, max_length=MOST_KEYS)
    masks: tuple[Mask, ...] = Field(default=(), max_length=MOST_MASKS)
    reviewed_by: Name | None = None

    @field_validator("keys")
    @classmethod
    def _keys_in_order(cls, keys: tuple[Key, ...]) -> tuple[Key, ...]:
        if any(first.time_ms >= second.time_ms for first, second in pairwise(keys)):
            raise ValueError("each key must be later than the one before")
        return keys

    @field_validator("masks")
    @classmethod
    def _masks_in_order(cls, masks: tuple[Mask, ...]) -> tuple[Mask, ...]:
        if len({(each.camera, each.time_ms) for each in masks}) < len(masks):
            raise ValueError("two masks are of the same camera and time")
        return tuple(sorted(masks, key=lambda each: (each.camera, each.time_ms)))


class Labels(Record):
    """`reviews` names, by whole second, who found everything there rightly labelled.

    `origin` is that of the true poses in whose world the boxes are.
    """

    format: Literal[1] = 1
    origin: tuple[float, float, float] | None = None
    published_by: Name | None = None
    classes: dict[Name, LabelClass]
    reviews: dict[Annotated[int, Field(ge=0, le=LAST_MS // 1000)], Name] = {}
    tracks: tuple[Track, ...] = ()

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if len({track.id for track in self.tracks}) < len(self.tracks):
            raise ValueError("two tracks have the same id")
        for track in self.tracks:
            if track.class_name is not None and track.class_name not in self.classes:
                raise ValueError(f"track {track.id} has the unknown class {track.class_name!r}")
        return self


def version_of_text(content: str) -> str:
    return hashlib.sha256(content.encode()).hexdigest()[:16]


def version_of(track: Track) -> str:
    """It differs after any change to the track."""
    return version_of_text(track.model_dump_json(exclude_defaults=True))
