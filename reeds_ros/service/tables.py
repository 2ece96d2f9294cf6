"""The database's tables. A change here needs a migration. Times are seconds since 1970."""

import time
from typing import ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    Double,
    ForeignKey,
    Index,
    MetaData,
    Text,
    UniqueConstraint,
    false,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from reeds_ros.service.document import Document

# SQLite can only alter a constraint that has a name.
_NAMES = {
    "ix": "ix_%(column_0_label)s",
    "uq": "uq_%(table_name)s_%(column_0_name)s",
    "fk": "fk_%(table_name)s_%(column_0_name)s",
    "pk": "pk_%(table_name)s",
}


class Table(DeclarativeBase):
    metadata = MetaData(naming_convention=_NAMES)
    type_annotation_map: ClassVar = {
        str: Text,
        float: Double,
        Document: JSON(none_as_null=True),
        list[str]: JSON(none_as_null=True),
        list[float]: JSON(none_as_null=True),
        list[Document]: JSON(none_as_null=True),
    }

    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-1)


class Changes(Table):
    """One row, which every writer locks. Its count tells a page that it is out of date."""

    __tablename__ = "changes"

    count: Mapped[int] = mapped_column(BigInteger)


class Account(Table):
    __tablename__ = "accounts"

    name: Mapped[str] = mapped_column(unique=True)
    role: Mapped[str]
    password_hash: Mapped[str]
    created_s: Mapped[float] = mapped_column(default=time.time)


class Token(Table):
    """A browser's expires, and one for the API has a label."""

    __tablename__ = "tokens"

    account_id: Mapped[int] = mapped_column(ForeignKey("accounts.id"), index=True)
    sha256: Mapped[str] = mapped_column(unique=True)
    label: Mapped[str | None]
    created_s: Mapped[float] = mapped_column(default=time.time)
    expires_s: Mapped[float | None]


class File(Table):
    """Knowing a hash gives no one a file: each account must upload it."""

    __tablename__ = "files"
    __table_args__ = (UniqueConstraint("account_id", "sha256"),)

    account_id: Mapped[int] = mapped_column(ForeignKey("accounts.id"))
    sha256: Mapped[str]
    size_bytes: Mapped[int] = mapped_column(BigInteger)


class RunEntry(Table):
    """`name` is the run's own id. It has truth for `tasks`. `fault` is why it cannot be read.

    It `wants_labels` if it has none, and has what a program needs to make some.
    """

    __tablename__ = "runs"

    name: Mapped[str] = mapped_column(unique=True)
    path: Mapped[str]
    revision: Mapped[str]
    calibration: Mapped[str]
    truth: Mapped[str | None]
    is_demonstration: Mapped[bool]
    is_simulated: Mapped[bool]
    duration_s: Mapped[float]
    tasks: Mapped[list[str]]
    presets: Mapped[list[str]]
    facts: Mapped[Document] = mapped_column(deferred=True)
    fault: Mapped[str | None]
    wants_labels: Mapped[bool] = mapped_column(server_default=false())


class Job(Table):
    """`state` is running, done or failed. Each of its `starts` has a folder of its own."""

    __tablename__ = "jobs"

    kind: Mapped[str]
    order: Mapped[Document] = mapped_column(deferred=True)
    summary: Mapped[str]
    run_id: Mapped[int | None] = mapped_column(ForeignKey("runs.id"))
    state: Mapped[str] = mapped_column(default="running", index=True)
    reason: Mapped[str | None]
    starts: Mapped[int] = mapped_column(default=0)
    crashes: Mapped[int] = mapped_column(default=0)
    created_s: Mapped[float] = mapped_column(default=time.time)
    ended_s: Mapped[float | None]

    @property
    def folder_name(self) -> str:
        return f"{self.id}-{self.starts}"


class Submission(Table):
    """`state` is building, ready, failed or stopped. A baseline has no account.

    `load` is the seconds that its slowest instance takes for a second of a run. Like `instance_mb`
    and `takes_frames`, it is unknown until a trial.
    """

    __tablename__ = "submissions"

    account_id: Mapped[int | None] = mapped_column(ForeignKey("accounts.id"), index=True)
    name: Mapped[str]
    task: Mapped[str | None]
    source: Mapped[Document] = mapped_column(deferred=True)
    built: Mapped[Document | None] = mapped_column(deferred=True)
    build_folder: Mapped[str | None]
    state: Mapped[str] = mapped_column(default="building")
    reason: Mapped[str | None]
    is_approved: Mapped[bool] = mapped_column(default=False)
    is_pooled: Mapped[bool] = mapped_column(default=True)
    load: Mapped[float | None]
    instance_mb: Mapped[float | None]
    takes_frames: Mapped[bool] = mapped_column(default=True)
    job_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id"))
    created_s: Mapped[float] = mapped_column(default=time.time)

    account: Mapped[Account | None] = relationship(lazy="joined")

    @property
    def key(self) -> str:
        """Its name in a pass."""
        return f"s{self.id}"


class Evaluation(Table):
    """A submission on a run, or on that `part` of its presets which fits into memory at once.

    `state` is waiting, done, skipped or failed, and `job_id` the job that works on it now. The
    three hashes are what it was made from. The folders are jobs': the pass's, and the scoring's.
    """

    __tablename__ = "evaluations"
    __table_args__ = (UniqueConstraint("submission_id", "run_id", "part"),)

    submission_id: Mapped[int] = mapped_column(ForeignKey("submissions.id"))
    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id"))
    part: Mapped[int] = mapped_column(default=0)
    presets: Mapped[list[str] | None]
    state: Mapped[str] = mapped_column(default="waiting", index=True)
    reason: Mapped[str | None]
    is_alone: Mapped[bool] = mapped_column(default=False)
    waiting_since_s: Mapped[float] = mapped_column(default=time.time)
    job_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id"), index=True)
    revision: Mapped[str | None]
    calibration: Mapped[str | None]
    truth: Mapped[str | None]
    hardware: Mapped[str | None]
    outputs_folder: Mapped[str | None]
    scores_folder: Mapped[str | None]
    results: Mapped[list[Document] | None] = mapped_column(deferred=True)

    submission: Mapped[Submission] = relationship()
    run: Mapped[RunEntry] = relationship()


class Standing(Table):
    """A submission at a preset, pooled over its runs. `data` names them, in their versions.

    `scores` may be shown to anyone. `resampling` is what it takes to find ties.
    """

    __tablename__ = "standings"
    __table_args__ = (Index("ix_standings_board", "task", "preset"),)

    submission_id: Mapped[int] = mapped_column(ForeignKey("submissions.id"), index=True)
    task: Mapped[str]
    preset: Mapped[str]
    data: Mapped[str]
    run_count: Mapped[int]
    is_simulated: Mapped[bool]
    hardware: Mapped[str | None]
    scores: Mapped[Document]
    resampling: Mapped[Document] = mapped_column(deferred=True)


class Chore(Table):
    """Work on a run, of a `kind`. `state` is waiting, done or failed, and `folder` its job's.

    A demonstration set is the chore that made it, and is `signed_by` an admin.
    """

    __tablename__ = "chores"

    kind: Mapped[str]
    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id"), index=True)
    asked_by: Mapped[str | None]
    order: Mapped[Document] = mapped_column(deferred=True)
    state: Mapped[str] = mapped_column(default="waiting")
    job_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id"))
    folder: Mapped[str | None]
    answer: Mapped[Document] = mapped_column(default=dict)
    signed_by: Mapped[str | None]
    signed_s: Mapped[float | None]

    run: Mapped[RunEntry] = relationship()


class Draft(Table):
    """A run's labels at work. It was the run's version `based_on` at its `settled_change`.

    `reviews` has, by second, a name and the XOR of the fingerprints of all changes there since.
    """

    __tablename__ = "drafts"

    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id"), unique=True)
    based_on: Mapped[str] = mapped_column(default="")
    change: Mapped[int] = mapped_column(default=0)
    settled_change: Mapped[int] = mapped_column(default=0)
    origin: Mapped[list[float] | None]
    classes: Mapped[Document]
    reviews: Mapped[Document]


class DraftTrack(Table):
    """`content` is the track as JSON, and `version` its hash. The next four repeat a part of it."""

    __tablename__ = "draft_tracks"
    __table_args__ = (UniqueConstraint("draft_id", "number"),)

    draft_id: Mapped[int] = mapped_column(ForeignKey("drafts.id"))
    number: Mapped[int]
    version: Mapped[str]
    class_name: Mapped[str | None]
    reviewed_by: Mapped[str | None]
    first_ms: Mapped[int] = mapped_column(BigInteger)
    last_ms: Mapped[int] = mapped_column(BigInteger)
    # Over all its versions: a change can also take it out of a frame.
    ever_first_ms: Mapped[int] = mapped_column(BigInteger)
    ever_last_ms: Mapped[int] = mapped_column(BigInteger)
    change: Mapped[int]
    changed_by: Mapped[str]
    content: Mapped[str | None] = mapped_column(deferred=True)


class Undoing(Table):
    """A person's step. While the tracks have its `versions`, its `contents` reverse it."""

    __tablename__ = "undoings"

    draft_id: Mapped[int] = mapped_column(ForeignKey("drafts.id"))
    account_id: Mapped[int] = mapped_column(ForeignKey("accounts.id"), index=True)
    is_undone: Mapped[bool] = mapped_column(default=False)
    versions: Mapped[Document]
    contents: Mapped[Document]


class Acceptance(Table):
    """Of the handling agreement, in the words that it had then."""

    __tablename__ = "acceptances"
    __table_args__ = (UniqueConstraint("account_id", "sha256"),)

    account_id: Mapped[int] = mapped_column(ForeignKey("accounts.id"))
    sha256: Mapped[str]
    text: Mapped[str]
    accepted_s: Mapped[float] = mapped_column(default=time.time)


class View(Table):
    """Something of a run that was sent to a person. `time_ms` is its time in the run."""

    __tablename__ = "views"

    account_id: Mapped[int] = mapped_column(ForeignKey("accounts.id"), index=True)
    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id"))
    what: Mapped[str]
    time_ms: Mapped[int] = mapped_column(BigInteger)
    sent_s: Mapped[float] = mapped_column(default=time.time)
