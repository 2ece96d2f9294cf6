"""The only routes that send what a sensor saw. Each logs it, and no cache may keep it."""

import time
from http import HTTPStatus
from typing import Annotated

import cv2
import numpy as np
from fastapi import APIRouter, Depends, Path, Query, Response

from reeds_ros.annotation.blurring import also_hiding, blur, is_reviewed
from reeds_ros.annotation.pictures import Picture, Window, camera_picture
from reeds_ros.annotation.radar_picture import radar_picture
from reeds_ros.annotation.watermark import LEAST_HEIGHT_PX, LEAST_WIDTH_PX, marked
from reeds_ros.service.labelling import access, sources
from reeds_ros.service.refusals import RefusedError, not_found
from reeds_ros.service.tables import Account, RunEntry
from reeds_ros.service.web.context import Member, Number, Served, Service
from reeds_ros.service.web.workplace import AtWork, Time

router = APIRouter(prefix="/api/runs/{number}", tags=["pictures"], default_response_class=Response)

POINT_STEP_M = 0.02
PREVIEW_WIDTH_PX = 1280

_MOST_SIDE_PX = 2560
_HEADERS = {
    "Cache-Control": "private, no-store",
    "Vary": "Cookie, Authorization",
    "Content-Encoding": "identity",  # Compressing these takes longer than sending them.
}
_Camera = Annotated[int, Path(ge=0)]
_Place = Annotated[float, Query(ge=-1e8, le=1e8)]


def _window(
    left: _Place,
    top: _Place,
    scale: Annotated[float, Query(ge=0.001, le=64)],
    width: Annotated[int, Query(ge=LEAST_WIDTH_PX, le=_MOST_SIDE_PX)],
    height: Annotated[int, Query(ge=LEAST_HEIGHT_PX, le=_MOST_SIDE_PX)],
) -> Window:
    return Window(left, top, scale, width, height)


Windowed = Annotated[Window, Depends(_window)]


@router.get("/instants/{time_ms}/cameras/{camera}")
def camera(
    work: AtWork,
    time_ms: Time,
    camera: _Camera,
    window: Windowed,
    gain_ev: Annotated[float, Query(ge=-8, le=8)] = 0,
) -> Response:
    """A JPEG of the frame from its pixel `left`, `top`, times `scale`, with your name in it."""
    lens = (shot := sources.shot_of(work.recording, camera, time_ms)).lens
    pixels = sources.cached_pixels(work.recording, lens, shot.stamp_ns)
    picture = camera_picture(pixels, lens.frame_format.layout, window, gain_ev)
    return _sent(work.service, work.account, work.run, lens.topic, time_ms, picture)


@router.get("/instants/{time_ms}/radar")
def radar(work: AtWork, time_ms: Time, window: Windowed) -> Response:
    """As a camera's, of a map whose units are the world's metres east and south."""
    picture = radar_picture(sources.cached_scans(work.recording, time_ms), window)
    return _sent(work.service, work.account, work.run, "radar", time_ms, picture)


@router.get("/instants/{time_ms}/points")
def points(work: AtWork, time_ms: Time) -> Response:
    """Little-endian int16 x, y and z, in steps of 2 cm along the world's axes from the boat."""
    if (pose := work.recording.world_from_body(time_ms)) is None:
        raise not_found("time with a true pose")
    steps = np.rint((sources.cached_points_m(work.recording, time_ms) - pose[:3, 3]) / POINT_STEP_M)
    if np.abs(steps).max(initial=0) >= 2**15:
        steps = steps[(np.abs(steps) < 2**15).all(axis=1)]
    access.log_view(work.service.database, work.account, work.run.id, "lidar", time_ms)
    return Response(steps.astype("<i2").tobytes(), 200, _HEADERS, "application/octet-stream")


@router.get("/previews/{time_ms}/cameras/{camera}")
def preview(
    account: Member, number: Number, time_ms: Time, camera: _Camera, service: Served
) -> Response:
    """A reviewed and published frame, with its boats and people blurred, and your name in it."""
    with service.database.reading() as session:
        check_may_preview(account, run := sources.find_run(session, number))
    labels = sources.published_labels(recording := sources.recording_of(run))
    if labels is None or not is_reviewed(labels, time_ms):
        cause = "this frame's labels are not reviewed and published, so it has no preview"
        raise RefusedError(HTTPStatus.FORBIDDEN, cause)
    lens = (shot := sources.shot_of(recording, camera, time_ms)).lens
    if shot.camera_from_world is None:
        raise RefusedError(HTTPStatus.FORBIDDEN, "this frame has no pose, so it cannot be blurred")
    labels = also_hiding(labels, service.home.classes)
    blur(pixels := recording.pixels(shot), recording, labels, shot, time_ms)
    scale = min(1, PREVIEW_WIDTH_PX / max(lens.camera.width, lens.camera.height))
    width = max(LEAST_WIDTH_PX, round(scale * lens.camera.width))
    window = Window(0, 0, scale, width, max(LEAST_HEIGHT_PX, round(scale * lens.camera.height)))
    picture = camera_picture(pixels, lens.frame_format.layout, window, 0)
    return _sent(service, account, run, f"preview of {lens.topic}", time_ms, picture)


def check_may_preview(account: Account, run: RunEntry) -> None:
    """Where the blur lies is the truth for detection."""
    if account.role == "submitter" and not run.is_demonstration:
        raise RefusedError(HTTPStatus.FORBIDDEN, "a submitter sees only demonstration runs")


def _sent(
    service: Service, account: Account, run: RunEntry, what: str, time_ms: int, picture: Picture
) -> Response:
    picture = marked(picture, account.name, time.strftime("%Y-%m-%d %H:%M", time.gmtime()))
    jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()
    access.log_view(service.database, account, run.id, what, time_ms)
    return Response(jpeg, headers=_HEADERS, media_type="image/jpeg")
