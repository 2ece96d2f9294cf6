"""A video file, as one camera."""

from pathlib import Path
from typing import Any

from reeds_ros.datasets.footage import OPTIONS, Companions, import_footage
from reeds_ros.datasets.image_files import CAMERA_TOPIC, Progress
from reeds_ros.datasets.importer import Format, rate_option
from reeds_ros.datasets.video_files import store_video, video_size
from reeds_ros.log.files import refuse_existing
from reeds_ros.log.run_writer import RunWriter


def import_video(
    source: Path,
    run: Path,
    *,
    rate_hz: float | None = None,
    progress: Progress = lambda _: None,
    **companions: Any,  # noqa: ANN401
) -> None:
    """Truth names a frame by its number, from 0."""
    refuse_existing(run)

    def store(writer: RunWriter, progress: Progress) -> dict[str, int]:
        stamps_ns = store_video(writer, CAMERA_TOPIC, source, rate_hz, progress)
        return {str(number): stamp_ns for number, stamp_ns in enumerate(stamps_ns)}

    import_footage(run, "video", video_size(source), store, Companions(**companions), progress)


FORMAT = Format(
    import_video,
    "a video that FFmpeg can decode",
    "the file",
    (rate_option("a steady rate, in place of its times"), *OPTIONS),
)
