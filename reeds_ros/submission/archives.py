"""Unpacks a stranger's tar or zip file, which may hold only files and folders."""

import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Literal, NamedTuple

from reeds_ros.errors import DataError
from reeds_ros.sandbox.limits import MB

MOST_MEMBERS = 500_000
MOST_EXPANSION, _ANY_EXPANSION_BYTES = 100, 64 * MB

_MOST_HEADER_BYTES = 1 << 16
_MOST_NAME_BYTES, _MOST_DEPTH = 1024, 64
_DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError),
    *(OSError, ValueError, RuntimeError),  # as for a zip with a password, or a name taken twice
)
_SUFFIXES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz")

Kind = Literal["file", "folder", "symbolic link", "hard link", "special file"]


class Member(NamedTuple):
    name: str
    kind: Kind
    size_bytes: int
    is_executable: bool
    open: Callable[[], IO[bytes] | None]
    target: str = ""

    def write(self, path: Path) -> None:
        source = self.open()
        assert source is not None
        with source, path.open("xb") as file:
            shutil.copyfileobj(source, file)
        path.chmod(0o755 if self.is_executable else 0o644)


class Allowance:
    """What one archive may still unpack to. Sizes are known before anything is written."""

    def __init__(self, path: Path, name: str, most_bytes: int) -> None:
        by_ratio = max(MOST_EXPANSION * path.stat().st_size, _ANY_EXPANSION_BYTES)
        self._name, self._most_bytes = name, min(most_bytes, by_ratio)
        self._bytes = self._members = 0

    def parts_of(self, member: Member) -> tuple[str, ...]:
        """Counts it, and gives its path."""
        self._bytes, self._members = self._bytes + member.size_bytes, self._members + 1
        parts = PurePosixPath(member.name).parts
        if self._bytes > self._most_bytes or member.size_bytes < 0:
            cause = (
                f"it would unpack to over {self._most_bytes / MB:.0f} MB, the limit for its size"
            )
        elif self._members > MOST_MEMBERS:
            cause = f"it has over {MOST_MEMBERS} members"
        elif ".." in parts:
            cause = "its path leads out of the archive"
        elif len(member.name) > _MOST_NAME_BYTES or len(parts) > _MOST_DEPTH:
            cause = "its path is too long"
        else:
            return parts
        raise DataError(self._name, cause, place=f"member {member.name!r:.100}")


def is_archive(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def unpack(path: Path, name: str, folder: Path | None, most_bytes: int) -> None:
    """Into an empty `folder`, or with None only to check it. Raises DataError about `name`."""
    allowance = Allowance(path, name, most_bytes)
    with damage_of(name), path.open("rb") as file:
        is_zip = file.read(2) == b"PK" and zipfile.is_zipfile(file)
        file.seek(0)
        for member in _zip_members(file) if is_zip else tar_members(file):
            parts, place = allowance.parts_of(member), f"member {member.name!r:.100}"
            if member.name.startswith("/"):
                raise DataError(name, "its path leads out of the archive", place=place)
            if member.kind not in ("file", "folder"):
                cause = f"it is a {member.kind}, and only files and folders are taken"
                raise DataError(name, cause, place=place)
            if folder and parts:
                make_folders(folder, parts if member.kind == "folder" else parts[:-1])
                if member.kind == "file":
                    member.write(folder.joinpath(*parts))


def make_folders(root: Path, parts: tuple[str, ...]) -> None:
    """A sandbox's user can enter them, whatever the umask."""
    for part in parts:
        if not (root := root / part).is_dir():
            root.mkdir()
            root.chmod(0o755)


@contextmanager
def damage_of(name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
        if cause.startswith("file could not be opened"):
            cause = "it is neither a tar nor a zip file"
        raise DataError(name, f"cannot be unpacked: {cause:.200}") from None


class _Header(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        """tarfile reads an extended header whole, whatever size it claims."""
        if self.type in b"xgXLK" and not 0 <= self.size <= _MOST_HEADER_BYTES:
            raise ValueError("a header is too long")
        return super()._proc_member(archive)  # type: ignore[misc, no-any-return]


def tar_members(file: IO[bytes]) -> Iterator[Member]:
    with tarfile.open(fileobj=file, tarinfo=_Header) as archive:
        for each in archive:
            kinds: dict[Kind, bool] = {
                "file": each.isreg(),
                "folder": each.isdir(),
                "symbolic link": each.issym(),
                "hard link": each.islnk(),
            }
            kind: Kind = next((kind for kind, holds in kinds.items() if holds), "special file")
            opener = partial(archive.extractfile, each)
            yield Member(each.name, kind, each.size, bool(each.mode & 0o100), opener, each.linkname)


def _zip_members(file: IO[bytes]) -> Iterator[Member]:
    with zipfile.ZipFile(file) as archive:
        for each in archive.infolist():
            mode, name = each.external_attr >> 16, each.filename.replace("\\", "/")
            if each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("only Deflate is taken")  # zipfile bounds no other's output
            kind: Kind = "folder" if name.endswith("/") else "file"
            kind = "symbolic link" if stat.S_ISLNK(mode) else kind
            yield Member(
                name, kind, each.file_size, bool(mode & 0o100), partial(archive.open, each)
            )
