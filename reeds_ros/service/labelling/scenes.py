"""What the annotation tool is told of a run, and of one time in it."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from reeds_ros.annotation.boxes import Box, Floats, boxes_at
from reeds_ros.annotation.classes import Classes
from reeds_ros.annotation.labels import Track
from reeds_ros.annotation.masks import masks_around, shape_at
from reeds_ros.annotation.outlines import bounds_px, view_planes
from reeds_ros.annotation.recording import Lens, Recording, Shot
from reeds_ros.annotation.sightings import sightings
from reeds_ros.service.document import Document
from reeds_ros.service.labelling import drafts, sources
from reeds_ros.service.tables import Draft, DraftTrack


def overview(session: Session, draft: Draft, recording: Recording, classes: Classes) -> Document:
    row = DraftTrack
    columns = row.class_name, row.first_ms, row.last_ms, row.reviewed_by, row.version
    own = row.draft_id == draft.id, row.version != drafts.ABSENT
    tracks = select(row.number.label("id"), *columns).where(*own).order_by(row.number)
    return {
        "change": draft.change,
        "is_saved_in_run": draft.change == draft.settled_change,
        "first_s": recording.span.start,
        "last_s": recording.span.stop - 1,
        "unposed_s": sorted(set(recording.span) - set(recording.seconds)),
        "cameras": list(map(_camera, recording.lenses)),
        "lidars": len(recording.lidars),
        "radars": len(recording.radars),
        "classes": {n: each.model_dump() for n, each in drafts.classes_of(draft, classes).items()},
        "reviews": drafts.reviews_of(draft),
        "tracks": [each._asdict() for each in session.execute(tracks)],
    }


def instant(session: Session, draft: Draft, recording: Recording, time_ms: int) -> Document:
    tracks = drafts.tracks_within(session, draft, time_ms, time_ms)
    versions = {track.id: version for version, track in tracks.items()}
    boxes = boxes_at(tracks.values(), time_ms)
    shots = [recording.shot(lens, time_ms) for lens in recording.lenses]
    return {
        "change": draft.change,
        "time_ms": time_ms,
        "world_from_body": _listed(recording.world_from_body(time_ms)),
        "shots": [
            shot and {"camera_from_world": _listed(shot.camera_from_world)} for shot in shots
        ],
        "boxes": [
            _box(box)
            | {
                "version": versions[box.track.id],
                "masks": [shot and _mask(recording, box.track, shot, time_ms) for shot in shots],
            }
            for box in boxes
        ],
    }


def seen(
    session: Session, draft: Draft, recording: Recording, time_ms: int, only: int | None
) -> list[Document]:
    boxes = boxes_at(drafts.tracks_within(session, draft, time_ms, time_ms).values(), time_ms)
    return [
        {
            "id": each.box.track.id,
            "camera": lens.topic,
            "xywh_px": bounds_px(each.outline_px).tolist(),
            "visibility": each.visibility,
        }
        for lens in recording.lenses
        if (shot := recording.shot(lens, time_ms))
        for each in sightings(shot, boxes, sources.cached_points_m(recording, time_ms), only)
    ]


def _camera(lens: Lens) -> Document:
    camera = lens.camera
    shown = {key: getattr(camera, key) for key in ("width", "height", "k", "d", "distortion_model")}
    planes = view_planes(camera).tolist() if lens.mount else None
    return {"topic": lens.topic, "view_planes": planes} | shown


def _box(box: Box) -> Document:
    track = box.track
    return {
        "id": track.id,
        "class_name": track.class_name,
        "size_m": track.size_m,
        "centre_m": box.centre_m.tolist(),
        "angles_rad": box.angles_rad,
        "deviation_m": box.deviation_m,
        "key": box.key and box.key.model_dump(include={"source", "author", "basis", "leaves"}),
    }


def _mask(recording: Recording, track: Track, shot: Shot, time_ms: int) -> Document | None:
    if not (around := masks_around(track, shot.lens.topic, time_ms)):
        return None
    polygons_px = [each.round(2).tolist() for each in shape_at(recording, track, shot, time_ms)]
    return {"is_key": around[0] is around[1], "polygons_px": polygons_px}


def _listed(pose: Floats | None) -> list[list[float]] | None:
    return None if pose is None else pose[:3].tolist()
