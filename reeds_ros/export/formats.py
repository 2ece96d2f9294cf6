"""The formats of an export, and what all of them share: the output appears whole or not at all."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from reeds_ros.errors import UsageError
from reeds_ros.export.bags import write_bag, write_preview
from reeds_ros.export.images import write_images
from reeds_ros.export.mp4 import write_mp4
from reeds_ros.export.selection import Report, Request, Selection
from reeds_ros.export.trajectories import write_kitti, write_tum
from reeds_ros.log import Run
from reeds_ros.log.files import nearest_existing, refuse_existing, unwritable


@dataclass(frozen=True)
class Format:
    """An output with the `suffix` is of this format. `options` are the fields of a Request that
    it takes beside the span, the streams and the preset."""

    write: Callable[[Selection, Path], None]
    suffix: str | None
    options: tuple[str, ...] = ()


FORMATS = {
    "bag": Format(write_bag, "", ("encoding", "ros_distro", "with_truth")),
    "preview": Format(write_preview, ".mcap", ("with_truth",)),
    "mp4": Format(write_mp4, ".mp4"),
    "images": Format(write_images, None, ("encoding",)),
    "tum": Format(write_tum, ".tum"),
    "kitti": Format(write_kitti, ".kitti"),
}


def format_for(out: Path) -> str:
    for name, each in FORMATS.items():
        if each.suffix == out.suffix.lower():
            return name
    raise UsageError(f"the name {out} does not tell a format; give --format {'|'.join(FORMATS)}")


def export(
    run: Run, out: Path, format_name: str, request: Request, progress: Callable[[float], None]
) -> Report:
    """`out` must not exist."""
    for option in dict.fromkeys(option for each in FORMATS.values() for option in each.options):
        if getattr(request, option) and option not in FORMATS[format_name].options:
            takers = " and ".join(name for name, each in FORMATS.items() if option in each.options)
            raise UsageError(f"--{option.replace('_', '-')} is for {takers}, not {format_name}")
    refuse_existing(out)
    selection = Selection(run, request, progress)
    try:
        # In a folder that exists, so that a failure leaves no new parents behind.
        beside = nearest_existing(out.parent)
        with TemporaryDirectory(prefix=f".{out.name[:50]}.partial-", dir=beside) as partial:
            FORMATS[format_name].write(selection, Path(partial, out.name))
            out.parent.mkdir(parents=True, exist_ok=True)
            refuse_existing(out)
            Path(partial, out.name).rename(out)
    except OSError as error:
        raise unwritable(out, error) from error
    return selection.report
