"""The HTTP API of a run's labels. Times are milliseconds or seconds since 1970."""

import json
from http import HTTPStatus
from typing import Annotated, Literal

import numpy as np
from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from reeds_ros.annotation.automatic.fitting import fit_box
from reeds_ros.annotation.editing import Edit, edited, joined, split
from reeds_ros.annotation.labels import Angles, Centre, Size, TimeMs, TrackId
from reeds_ros.annotation.workflow import EXPORTS
from reeds_ros.errors import DataError, UsageError, suggest
from reeds_ros.service.document import Document
from reeds_ros.service.labelling import access, chores, drafts, scenes, sources
from reeds_ros.service.refusals import RefusedError, not_found
from reeds_ros.service.web.bodies import Body, write_body
from reeds_ros.service.web.context import Admin, Reading, Served
from reeds_ros.service.web.workplace import AtWork, Time, Workplace
from reeds_ros.truth.records import UNLABELLED

router = APIRouter(prefix="/api/runs/{number}", tags=["labels"])

_Id = Annotated[int, Path(ge=1, lt=UNLABELLED)]
_SPARE_MS = 60_000


class TrackEdit(Edit):
    """`version` is that of the track which was looked at. If it has another now, this is a 409."""

    version: str


class Deletion(Body):
    versions: dict[TrackId, str]


class Split(Body):
    version: str
    time_ms: TimeMs


class Join(Body):
    version: str
    other: TrackId
    other_version: str


class Review(Body):
    """Seconds count from 1970. `change` is that of the labels which were looked at."""

    first_s: int
    last_s: int
    reviewed: bool = True
    change: Annotated[int, Query(ge=0, lt=2**31)]


class RoughBox(Body):
    centre_m: Centre
    size_m: Size
    angles_rad: Angles
    keeps_size: bool = False


@router.get("/labels")
def labels(work: AtWork, session: Reading) -> Document:
    """The run's cameras, classes, objects and reviewed seconds."""
    return scenes.overview(session, work.draft, work.recording, work.service.home.classes)


@router.get("/labels/status")
def status(work: AtWork, session: Reading) -> Document:
    """`change` grows with each change. `jobs` are the last labelling and the last publishing."""
    return {
        "change": work.draft.change,
        "is_saved_in_run": work.draft.change == work.draft.settled_change,
        "jobs": chores.latest(session, work.run.id, work.account),
    }


@router.get("/labels/tracks/{track}")
def track(work: AtWork, track: _Id, session: Reading) -> Document:
    """With each key and mask, and who made it."""
    if (row := drafts.row_of(session, work.draft, track)) is None or row.content is None:
        raise not_found("object")
    return drafts.parsed(work.draft, track, row.content).model_dump() | {"version": row.version}


@router.post("/labels/tracks", status_code=HTTPStatus.CREATED)
def add_track(work: AtWork, body: Edit) -> Document:
    """Like each change, it answers with the new `versions` by id, and the draft's `change`."""
    _check(work, body)
    with work.writing() as desk:
        number = desk.new_number()
        return desk.save({number: edited(None, number, body, work.account.name)})


@router.patch("/labels/tracks/{track}")
def edit_track(work: AtWork, track: _Id, body: TrackEdit) -> Document:
    _check(work, body)
    with work.writing() as desk:
        return desk.save(
            {track: edited(desk.track(track, body.version), track, body, work.account.name)}
        )


@router.post("/labels/tracks/{track}/split")
def split_track(work: AtWork, track: _Id, body: Split) -> Document:
    with work.writing() as desk:
        own = desk.track(track, body.version), body.time_ms, desk.new_number(), work.account.name
        return desk.save({part.id: part for part in split(*own)})


@router.post("/labels/tracks/{track}/join")
def join_tracks(work: AtWork, track: _Id, body: Join) -> Document:
    if body.other == track:
        raise UsageError("an object cannot be joined to itself")
    with work.writing() as desk:
        both = desk.track(track, body.version), desk.track(body.other, body.other_version)
        return desk.save({track: joined(*both, work.account.name), body.other: None})


@router.post("/labels/deletions")
def delete_tracks(work: AtWork, body: Deletion) -> Document:
    with work.writing() as desk:
        return desk.save({desk.track(*each).id: None for each in body.versions.items()})


@router.post("/labels/history/{way}")
def reverse(work: AtWork, way: Literal["undo", "redo"]) -> Document:
    """Your own last step, unless another person has changed its objects since."""
    with work.writing() as desk:
        outcome = desk.reverse(is_redo=way == "redo")
    if isinstance(outcome, RefusedError):
        raise outcome
    return outcome


@router.put("/labels/reviews", status_code=HTTPStatus.NO_CONTENT)
def review(work: AtWork, body: Review) -> None:
    """Says that everything in these frames is labelled rightly, or takes that back."""
    with work.writing() as desk:
        seconds = range(body.first_s, body.last_s + 1)
        desk.review(work.recording, seconds, body.change, holds=body.reviewed)


@router.post("/labels/publications", status_code=HTTPStatus.ACCEPTED)
def publish(work: AtWork) -> Document:
    """Starts a job that makes truth of the reviewed frames. Rescoring follows."""
    with work.writing(is_news=True) as desk:
        own = desk.draft, work.recording, work.service.home.classes, work.account
        return chores.chore_view(chores.ask_to_publish(desk.session, *own), work.account)


@router.post("/labels/proposals", status_code=HTTPStatus.ACCEPTED)
def annotate(admin: Admin, work: AtWork) -> Document:
    """Starts `reeds annotate` again. What people have changed or reviewed stays."""
    with work.writing(is_news=True) as desk:
        return chores.chore_view(
            chores.ask(desk.session, "annotate", work.run.id, admin, {}), admin
        )


@router.put("/labels/file", openapi_extra={"requestBody": {"content": {"application/json": {}}}})
async def import_file(
    work: AtWork,
    request: Request,
    name: Annotated[str, Query(max_length=200)] = "the file",
    *,
    overwrite: bool = False,
) -> Document:
    """OpenLABEL, or COCO's masks, as one step that can be undone. Its reviews do not count.

    Objects that were changed after an export stay, unless you `overwrite`.
    """
    with work.service.home.store.arriving() as path:
        await write_body(request, path)
        try:
            return await run_in_threadpool(work.take_file, path, overwrites=overwrite)
        except DataError as error:
            raise DataError(name, error.cause, place=error.place) from None


@router.get("/labels/file")
def export_file(
    admin: Admin,
    work: AtWork,
    service: Served,
    kind: Annotated[Literal["openlabel", "coco"], Query(alias="format")] = "openlabel",
) -> Response:
    """The draft as OpenLABEL, or its 2D boxes as COCO."""
    with service.database.reading() as session:
        draft = drafts.labels_of(session, work.draft, service.home.classes)
    text = json.dumps(EXPORTS[kind](draft, work.recording), separators=(",", ":"))
    access.log_view(service.database, admin, work.run.id, f"labels as {kind}", 0)
    headers = {"Content-Disposition": f'attachment; filename="run-{work.run.id}-{kind}.json"'}
    return Response(text, headers=headers, media_type="application/json")


@router.get("/instants/{time_ms}")
def instant(work: AtWork, time_ms: Time, session: Reading) -> Document:
    """The boat's and the cameras' poses, and each object's box and masks."""
    return scenes.instant(session, work.draft, work.recording, time_ms)


@router.get("/instants/{time_ms}/sightings")
def sightings(
    work: AtWork, time_ms: Time, session: Reading, track: int | None = None
) -> list[Document]:
    """Each box, or that of `track`, in each camera that has it in view, with its visibility."""
    return scenes.seen(session, work.draft, work.recording, time_ms, track)


@router.post("/instants/{time_ms}/fit")
def fit(work: AtWork, time_ms: Time, body: RoughBox) -> Document:
    """The box that fits the lidar's points near this one. It changes nothing."""
    pose = work.recording.world_from_body(time_ms)
    found = (
        None
        if pose is None
        else fit_box(
            sources.cached_points_m(work.recording, time_ms),
            np.array(body.centre_m),
            np.array(body.size_m),
            body.angles_rad[2],
            viewpoint_m=pose[:3, 3],
            keeps_size=body.keeps_size,
        )
    )
    if found is None:
        raise RefusedError(HTTPStatus.CONFLICT, "there are too few points here to fit a box to")
    return {
        "centre_m": found.centre_m.tolist(),
        "size_m": found.size_m.tolist(),
        "angles_rad": [0, 0, float(found.yaw_rad)],
        "points": int(found.points),
    }


def _check(work: Workplace, edit: Edit) -> None:
    classes, run = drafts.classes_of(work.draft, work.service.home.classes), work.recording.run
    if edit.class_name is not None and edit.class_name not in classes:
        raise UsageError(f"there is no such class; {suggest(edit.class_name, classes)}")
    span_ms = range(run.start_ns // 10**6 - _SPARE_MS, run.end_ns // 10**6 + _SPARE_MS)
    if any(key.time_ms not in span_ms for key in edit.put_keys):
        raise UsageError("a key's time_ms is outside the run; it counts from 1970")
    topics = [lens.topic for lens in work.recording.lenses if lens.mount]
    for mask in edit.put_masks:
        if mask.camera not in topics:
            raise UsageError(f"there is no such calibrated camera; {suggest(mask.camera, topics)}")
