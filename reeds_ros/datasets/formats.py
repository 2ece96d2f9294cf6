"""The formats that `reeds import` reads. A new one is a module here and an entry in FORMATS."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from reeds_ros.datasets.coco import import_coco
from reeds_ros.datasets.kitti_odometry import import_kitti_odometry


@dataclass(frozen=True)
class Option:
    """The importer gets it under `keyword`, as None if it is not given. A float is above zero."""

    flag: str
    keyword: str
    type: type[float] | type[Path] | type[str]
    placeholder: str
    help: str


@dataclass(frozen=True)
class Format:
    """`importer` is called as `importer(source, run, progress=..., **options)`."""

    importer: Callable[..., None]
    summary: str
    source: str
    options: tuple[Option, ...]


FORMATS: Mapping[str, Format] = {
    "kitti-odometry": Format(
        import_kitti_odometry,
        "one sequence of the KITTI odometry benchmark",
        "the sequence's folder, with calib.txt, times.txt and image_0",
        (
            Option("--poses", "poses", Path, "FILE", "the true poses, if they are elsewhere"),
            Option("--rate", "rate_hz", float, "HZ", "a steady rate, in place of times.txt"),
        ),
    ),
    "coco": Format(
        import_coco,
        "images of one size, with boxes in a COCO annotation file",
        "the annotation file, or a folder that holds one",
        (
            Option("--rate", "rate_hz", float, "HZ", "frames per second (default: 1)"),
            Option("--images", "images", Path, "DIR", "the folder that the file names start from"),
            Option("--labelled-by", "labelled_by", str, "TEXT", "who or what made the boxes"),
        ),
    ),
}
