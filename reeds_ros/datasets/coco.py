"""Images with COCO box annotations, as one uncalibrated camera."""

from pathlib import Path

from reeds_ros.codec import FrameFormat
from reeds_ros.datasets.image_files import (
    CAMERA_TOPIC,
    Progress,
    read_image,
    steady_stamps_ns,
    store_images,
)
from reeds_ros.datasets.importer import Format, Option, rate_option
from reeds_ros.errors import DataError
from reeds_ros.geometry import Camera
from reeds_ros.log import Calibration
from reeds_ros.log.files import refuse_existing
from reeds_ros.log.run_writer import create_run
from reeds_ros.truth import Truth
from reeds_ros.truth.coco_files import CocoImage, CocoTruth, read_coco_truth
from reeds_ros.truth.text_files import read_json


def import_coco(
    source: Path,
    run: Path,
    *,
    rate_hz: float | None = None,
    images: Path | None = None,
    labelled_by: str | None = None,
    progress: Progress = lambda _: None,
) -> None:
    """The images become frames in order of id."""
    refuse_existing(run)
    file = _truth_file(source) if source.is_dir() else source
    coco = read_coco_truth(file)
    paths = _image_paths(file, coco, images)
    first = read_image(paths[0])[1]
    _check_stated_sizes(file, coco, paths, first)
    stamps_ns = steady_stamps_ns(len(paths), rate_hz or 1.0)
    boxes = coco.box_truth(
        {image.id: stamp_ns for image, stamp_ns in zip(coco.images, stamps_ns, strict=True)},
        labelled_by or "the data set's authors",
    )
    calibration = Calibration({CAMERA_TOPIC: Camera("camera_optical", first.width, first.height)})
    with create_run(
        run, roles={"camera": CAMERA_TOPIC}, calibration=calibration, rig_name="coco"
    ) as writer:
        store_images(writer.pictures(CAMERA_TOPIC), paths, stamps_ns, progress)
        writer.add_truth(Truth(boxes_2d={CAMERA_TOPIC: boxes}))


def _truth_file(folder: Path) -> Path:
    files = sorted([*folder.glob("[!.]*.json"), *folder.glob("annotations/[!.]*.json")])
    found = files if len(files) == 1 else [file for file in files if _is_truth(read_json(file))]
    if not found:
        cause = "has no JSON file of COCO truth, with images, categories and annotations"
        raise DataError(folder, cause)
    if len(found) > 1:
        names = ", ".join(str(file.relative_to(folder)) for file in found)
        raise DataError(folder, f"has several files of COCO truth ({names}); name one as SOURCE")
    return found[0]


def _is_truth(document: object) -> bool:
    """A detector's results may come as a whole COCO file too, but they have scores."""
    if not isinstance(document, dict) or not {"images", "annotations"} <= document.keys():
        return False
    boxes = document["annotations"]
    scored = isinstance(boxes, list) and any(isinstance(b, dict) and "score" in b for b in boxes)
    return not scored


def _image_paths(file: Path, coco: CocoTruth, folder: Path | None) -> list[Path]:
    if not coco.images:
        raise DataError(file, "lists no images", place="images")
    for image in coco.images:
        if not image.file_name or "\0" in image.file_name:
            raise DataError(file, "it has no usable file_name", place=_place(image))
    names = [image.file_name.replace("\\", "/") for image in coco.images]
    # COCO's own layout has annotations/instances_val2017.json beside val2017/.
    above, split = file.parent / "..", file.stem.rpartition("_")[2]
    usual = [file.parent / "images", file.parent, above / split, above / "images"]
    folders = [folder] if folder else usual
    found = next((f for f in folders if any((f / name).is_file() for name in names)), None)
    if found is None:
        tried = ", ".join(map(str, folders))
        cause = f"none of its images, such as {names[0]}, is in {tried}; give their --images DIR"
        raise DataError(file, cause)
    if missing := [name for name in names if not (found / name).is_file()]:
        cause = f"the image is missing ({len(missing)} of the {len(names)} in {file.name} are)"
        raise DataError(found / missing[0], cause)
    return [found / name for name in names]


def _check_stated_sizes(file: Path, coco: CocoTruth, paths: list[Path], first: FrameFormat) -> None:
    """Boxes are in the pixels of the stated size. Real sizes are checked as images are stored."""
    for image, path in zip(coco.images, paths, strict=True):
        stated = (image.width or first.width, image.height or first.height)
        if stated == (first.width, first.height):
            continue
        real = read_image(path)[1]
        if stated == (real.width, real.height):
            cause = (
                f"{path.name} is {real.width}x{real.height}, but {paths[0].name} is "
                f"{first.width}x{first.height}. A camera's frames must all be alike: import each "
                "size as a run of its own"
            )
        else:
            cause = (
                f"it gives {path.name} as {stated[0]}x{stated[1]}, but that file is "
                f"{real.width}x{real.height}, so the boxes would not fit"
            )
        raise DataError(file, cause, place=_place(image))


def _place(image: CocoImage) -> str:
    return f"the image with id {image.id}"


FORMAT = Format(
    import_coco,
    "images of one size, with boxes in a COCO annotation file",
    "the annotation file, or a folder that holds one",
    (
        rate_option("frames per second (default: 1)"),
        Option("--images", "images", Path, "DIR", "the folder that the file names start from"),
        Option("--labelled-by", "labelled_by", str, "TEXT", "who or what made the boxes"),
    ),
)
