"""A folder of pictures, as one camera."""

from pathlib import Path
from typing import Any

from reeds_ros.datasets.footage import OPTIONS, Companions, import_footage, visible_files
from reeds_ros.datasets.image_files import (
    CAMERA_TOPIC,
    IMAGE_SUFFIXES,
    Progress,
    read_image,
    steady_stamps_ns,
    store_images,
)
from reeds_ros.datasets.importer import Format, rate_option
from reeds_ros.log.files import refuse_existing
from reeds_ros.log.run_writer import RunWriter


def import_images(
    source: Path,
    run: Path,
    *,
    rate_hz: float | None = None,
    progress: Progress = lambda _: None,
    **companions: Any,  # noqa: ANN401
) -> None:
    """The pictures become frames in order of name, with numbers in order of value."""
    refuse_existing(run)
    paths = visible_files(source, IMAGE_SUFFIXES)
    first, stamps_ns = read_image(paths[0])[1], steady_stamps_ns(len(paths), rate_hz or 1.0)

    def store(writer: RunWriter, progress: Progress) -> dict[str, int]:
        store_images(writer.pictures(CAMERA_TOPIC), paths, stamps_ns, progress)
        return {path.name: stamp_ns for path, stamp_ns in zip(paths, stamps_ns, strict=True)}

    size = first.width, first.height
    import_footage(run, "images", size, store, Companions(**companions), progress)


FORMAT = Format(
    import_images,
    "a folder of pictures of one size",
    "the folder",
    (rate_option("frames per second (default: 1)"), *OPTIONS),
)
