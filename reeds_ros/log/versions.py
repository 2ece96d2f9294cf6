"""Numbered folders that never change: a run's versions of its calibration, truth and labels."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reeds_ros.errors import DataError
from reeds_ros.log.documents import read_text
from reeds_ros.log.files import new_folder, unreadable
from reeds_ros.log.manifest import text_hash

SUMS_FILE = "SHA256SUMS"
LABELS_FOLDER = "labels"


def versions(parent: Path) -> list[Path]:
    """Oldest first."""
    found = [path for path in parent.glob("*") if path.name.isascii() and path.name.isdigit()]
    return sorted(found, key=lambda path: (int(path.name), path.name))


@contextmanager
def new_version(parent: Path) -> Iterator[Path]:
    """Yields an empty folder, which becomes the newest version if the block succeeds."""
    number = max((int(path.name) for path in versions(parent)), default=0) + 1
    with new_folder(parent / f"{number:04}") as folder:
        yield folder
        (folder / SUMS_FILE).write_text(_sums(folder), encoding="utf-8")


def version_hash(folder: Path) -> str:
    """Reads only the list of sums, unless the version was made by hand and has none."""
    listed = folder / SUMS_FILE
    return text_hash(read_text(listed) if listed.exists() else _sums(folder))


def check_version(folder: Path, but_for: str | None = None) -> None:
    """Raises DataError unless the files are those that the version's hash names.

    The subfolder `but_for` is not read.
    """
    if not (folder / SUMS_FILE).exists():
        return
    listed, found = read_text(folder / SUMS_FILE), _sums(folder, but_for)
    if but_for:
        lines = listed.splitlines(keepends=True)
        listed = "".join(line for line in lines if not line[66:].startswith(f"{but_for}/"))
    if listed == found:
        return
    old, new = ({line[66:]: line for line in text.splitlines()} for text in (listed, found))
    name = min((n for n in old.keys() | new.keys() if old.get(n) != new.get(n)), default=SUMS_FILE)
    if name in old and name not in new:
        raise DataError(folder / name, f"the file is missing, though {SUMS_FILE} lists it")
    raise DataError(
        folder / name,
        f"is corrupt or was changed: it does not match {SUMS_FILE}. To change a version, copy its "
        f"folder to the next number and leave {SUMS_FILE} out",
    )


def _sums(folder: Path, but_for: str | None = None) -> str:
    """As `sha256sum` prints them. Hidden files, which editors and file managers leave, are not."""
    lines = []
    for path in sorted(folder.rglob("[!.]*")):
        if but_for and path.is_relative_to(folder / but_for):
            continue
        if path.is_file() and path != folder / SUMS_FILE:
            try:
                with path.open("rb") as file:
                    digest = hashlib.file_digest(file, "sha256").hexdigest()
            except OSError as error:
                raise unreadable(path, error) from error
            lines.append(f"{digest}  {path.relative_to(folder).as_posix()}\n")
    return "".join(lines)
