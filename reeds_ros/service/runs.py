"""Registers runs, and notices their new versions. A run stays where it is."""

from collections.abc import Callable, Container
from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy import select

from reeds_ros.errors import ReedsError, UsageError, printable
from reeds_ros.log import open_run
from reeds_ros.log.run import open_what_is_there
from reeds_ros.log.run_files import DEMONSTRATION, PUBLIC, RUN_FILE
from reeds_ros.log.verify import verify_run
from reeds_ros.log.versions import version_hash, versions
from reeds_ros.sandbox.view import refuse_visible
from reeds_ros.service.database import Database
from reeds_ros.service.run_facts import describe
from reeds_ros.service.settings import Settings
from reeds_ros.service.tables import RunEntry


def ingest(
    database: Database,
    settings: Settings,
    path: Path,
    *,
    is_demonstration: bool,
    progress: Callable[[float], None] | None = None,
) -> RunEntry:
    """Again for one that has moved, or that is to become a demonstration or cease to be one."""
    refuse_visible([path := path.resolve()])
    with open_what_is_there(path) as run:
        if run.revision is None:
            raise UsageError(f"{path} is a plain bag, which has no revision to rank results by")
        if is_demonstration and not (run.simulated or run.privacy in (DEMONSTRATION, PUBLIC)):
            raise UsageError(
                f"{path} is private, and submitters could take the pictures of a demonstration "
                "run; make a demonstration set of it, or if its data is public already, write "
                f"`privacy: {PUBLIC}` in its {RUN_FILE}"
            )
        if faults := verify_run(run, progress):
            raise ReedsError("\n".join([*map(str, faults), "It was not registered."]))
        columns = describe(run, settings.presets, is_demonstration=is_demonstration)
    with database.writing() as session:
        entry = session.scalar(select(RunEntry).where(RunEntry.name == printable(run.id)))
        if entry and entry.revision != run.revision and entry.path != str(path):
            raise UsageError(f"another run with the id {run.id} is registered, at {entry.path}")
        session.add(entry := entry or RunEntry(name=printable(run.id)))
        _update(entry, columns | {"path": str(path), "is_demonstration": is_demonstration})
    return entry


def refresh(database: Database, settings: Settings, suspects: Container[int | None] = ()) -> None:
    """Opens the runs that are `suspects`, by id, and those with a new version or a fault."""
    with database.reading() as session:
        entries = session.scalars(select(RunEntry)).all()
    for entry in entries:
        is_new = _newest(Path(entry.path)) != (entry.calibration, entry.truth)
        if is_new or entry.fault or entry.id in suspects:
            columns = _columns(entry, settings)
            if columns != {"fault": entry.fault}:
                with database.writing() as session:
                    _update(session.get_one(RunEntry, entry.id), columns)


def _columns(entry: RunEntry, settings: Settings) -> dict[str, Any]:
    try:
        with open_run(entry.path) as run:
            if run.revision != entry.revision:
                return {"fault": "its recordings have changed; ingest it again"}
            return describe(run, settings.presets, is_demonstration=entry.is_demonstration)
    except (ReedsError, OSError) as error:
        return {"fault": printable(str(error))}


def _update(entry: RunEntry, columns: dict[str, Any]) -> None:
    for name, value in {"fault": None, **columns}.items():
        setattr(entry, name, value)


def _newest(path: Path) -> tuple[str | None, ...]:
    with suppress(ReedsError, OSError):
        found = (versions(path / kind) for kind in ("calibration", "truth"))
        return tuple(version_hash(each[-1]) if each else None for each in found)
    return ()
