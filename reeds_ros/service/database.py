"""Opens a service's database, and brings it up to date."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, create_engine, event, make_url, select, update
from sqlalchemy.engine import Connection, Engine
from sqlalchemy.engine.interfaces import DBAPIConnection
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.orm import Session

from reeds_ros.errors import ReedsError, UsageError
from reeds_ros.log.documents import read_text
from reeds_ros.log.files import opened
from reeds_ros.service.settings import Home
from reeds_ros.service.tables import Changes

SQLITE_FILE, URL_FILE = "service.sqlite3", "database.url"

_LOCK_S = 120
_MOST_CONNECTIONS = 48  # one for each of the server's 40 threads, and for each of its readers


class Database:
    def __init__(self, home: Home, url: str | None = None) -> None:
        """A `url` is remembered in the folder, so that no command can use another by mistake."""
        self.engine = _engine(parsed := _url_of(home.folder, url))
        try:
            with self.engine.execution_options(is_writing=True).begin() as connection:
                command.upgrade(migrations(connection), "head")
        except DBAPIError as error:
            raise ReedsError(f"the database {parsed} cannot be opened: {error.orig}") from None
        except CommandError:
            raise ReedsError(
                f"the database {parsed} is of a newer version; upgrade reeds_ros"
            ) from None
        if url:
            with opened(home.folder / URL_FILE, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as file:
                os.fchmod(file, 0o600)
                os.write(file, f"{url}\n".encode())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.engine.dispose()

    def reading(self) -> Session:
        return Session(self.engine, expire_on_commit=False)

    @contextmanager
    def writing(self, *, is_news: bool = True) -> Iterator[Session]:
        """One transaction. Writers take turns, so what one has read stays true until it ends."""
        engine = self.engine.execution_options(is_writing=True)
        with Session(engine, expire_on_commit=False) as session, session.begin():
            session.execute(update(Changes).values(count=Changes.count + int(is_news)))
            yield session

    def changes(self) -> int:
        with self.reading() as session:
            return change_count(session)


def change_count(session: Session) -> int:
    return session.scalars(select(Changes.count)).one()


def migrations(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "reeds_ros.service:migrations")
    return config


def _url_of(folder: Path, given: str | None) -> URL:
    if given and (folder / SQLITE_FILE).exists():
        raise UsageError(f"{folder} already has an SQLite database; give --data another folder")
    if not (given or (folder / URL_FILE).exists()):
        if not (folder / SQLITE_FILE).exists():
            (folder / SQLITE_FILE).touch(0o600)
        with suppress(OSError):  # a restored copy is open to all; only its owner can close it
            (folder / SQLITE_FILE).chmod(0o600)
        return URL.create("sqlite", database=str(folder / SQLITE_FILE))
    try:
        url = make_url(given or read_text(folder / URL_FILE).strip())
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgres", "postgresql"):
        raise UsageError("the database's URL should be like postgresql://USER@HOST/NAME")
    return url.set(drivername="postgresql+psycopg")


def _engine(url: URL) -> Engine:
    pool = {"pool_size": 8, "max_overflow": _MOST_CONNECTIONS - 8}
    if url.get_backend_name() != "sqlite":
        waits = {"connect_timeout": 10, "options": f"-c lock_timeout={_LOCK_S}s"}
        try:
            return create_engine(url, pool_pre_ping=True, connect_args=waits, **pool)
        except ImportError:
            raise UsageError("PostgreSQL needs reeds_ros with its extra [postgres]") from None
    engine = create_engine(url, connect_args={"timeout": _LOCK_S}, **pool)

    @event.listens_for(engine, "connect")
    def prepare(connection: DBAPIConnection, _: object) -> None:
        connection.isolation_level = None  # The driver would leave a migration's DDL out.
        for setting in ("journal_mode = WAL", "foreign_keys = ON"):
            connection.execute(f"PRAGMA {setting}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        is_writing = connection.get_execution_options().get("is_writing")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if is_writing else "BEGIN")

    return engine
