"""Takes in files and submissions, and approves them."""

import time
from dataclasses import asdict, replace
from http import HTTPStatus
from pathlib import Path

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from reeds_ros.baselines import BASELINE_TASKS, BASELINES
from reeds_ros.errors import UsageError, printable
from reeds_ros.sandbox.limits import MB
from reeds_ros.service.database import Database
from reeds_ros.service.refusals import RefusedError, not_found
from reeds_ros.service.settings import Home
from reeds_ros.service.standings import rank
from reeds_ros.service.tables import Account, Evaluation, File, Submission
from reeds_ros.submission.archives import is_archive, unpack
from reeds_ros.submission.building import BUILT, Built, Source
from reeds_ros.submission.fetching import check_commit, remote_of
from reeds_ros.submission.manifest import Manifest, file_name, parse_manifest


def files_of(session: Session, account_id: int | None) -> list[str]:
    return list(session.scalars(select(File.sha256).where(File.account_id == account_id)))


def check_room(database: Database, home: Home, account: Account, size_bytes: int) -> None:
    own = select(func.coalesce(func.sum(File.size_bytes), 0)).where(File.account_id == account.id)
    with database.reading() as session:
        used_bytes = session.scalars(own).one()
    if used_bytes + size_bytes > (most_mb := home.settings.storage_mb) * MB:
        cause = f"an account's files may take {most_mb:g} MB in all, and these would take more"
        raise RefusedError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, cause)


def keep_file(database: Database, home: Home, account: Account, path: Path) -> str:
    """`path` is one that the store gave. Gives its hash."""
    check_room(database, home, account, size_bytes := path.stat().st_size)
    sha256 = home.store.take(path)
    with database.writing(is_news=False) as session:
        if sha256 not in files_of(session, account.id):
            session.add(File(account_id=account.id, sha256=sha256, size_bytes=size_bytes))
    return sha256


def submit(database: Database, home: Home, account: Account, source: Source) -> Submission:
    """Refuses at once what can be seen to be wrong. The build finds the rest."""
    with database.reading() as session:
        _check_pace(session, home, account)
        source = _checked(source, home, files_of(session, account.id))
    manifest = parse_manifest(source.manifest) if source.manifest else None
    name = source.upload_name or (source.git_url or "").rstrip("/").rpartition("/")[2][:60]
    submission = Submission(
        account_id=account.id,
        name=manifest.name if manifest else name,
        task=manifest.task if manifest else None,
        source=asdict(source),
    )
    with database.writing() as session:
        _check_pace(session, home, account)
        session.add(submission)
    return submission


def add_baselines(database: Database) -> None:
    with database.writing() as session:
        known = set(session.scalars(select(Submission.name).where(Submission.account_id.is_(None))))
        for name in (name for name in BASELINES if name not in known):
            manifest = Manifest(name=name, task=BASELINE_TASKS[name], entry=BASELINES[name])
            built = BUILT.dump_python(Built(manifest, BASELINES[name]), mode="json")
            own = {"name": name, "task": manifest.task, "source": {}, "built": built}
            session.add(Submission(**own, state="ready", is_approved=True))


def visible(session: Session, number: int, viewer: Account | None) -> Submission:
    """Until it is approved, only its owner and admins know of it."""
    found = session.get(Submission, number)
    if found is None or not (found.is_approved or is_insider(found, viewer)):
        raise not_found("submission")
    return found


def is_insider(submission: Submission, viewer: Account | None) -> bool:
    return viewer is not None and (viewer.role == "admin" or viewer.id == submission.account_id)


def approve(session: Session, submission: Submission, *, is_approved: bool) -> None:
    if is_approved and submission.state != "ready":
        raise RefusedError(HTTPStatus.CONFLICT, "only a submission that is built can be approved")
    submission.is_approved = is_approved
    if submission.task:
        rank(session, submission.task)


def stop(session: Session, submission: Submission) -> None:
    """Ends its jobs, and starts no more."""
    submission.state = "stopped"
    approve(session, submission, is_approved=False)


def retry(session: Session, submission: Submission) -> None:
    """What was stopped, or failed for a reason outside the algorithm, whose crash is a result."""
    submission.reason, submission.is_pooled = None, False
    submission.state = "ready" if submission.built else "building"
    own = Evaluation.submission_id == submission.id, Evaluation.state == "failed"
    for evaluation in session.scalars(select(Evaluation).where(*own)):
        evaluation.state, evaluation.reason = "waiting", None


def _checked(source: Source, home: Home, files: list[str]) -> Source:
    if bool(source.git_url) == bool(source.upload):
        raise UsageError("give either a git URL with its commit, or a file")
    if source.git_url:
        remote_of(url := source.git_url.strip(), home.settings.allowed_sources)
        return Source(url, check_commit(source.commit or ""), manifest=source.manifest)
    if source.upload not in files:
        raise UsageError("no file with that hash has been uploaded from this account")
    assert source.upload is not None
    name = source.upload_name or ""
    if is_archive(name):
        name = printable(name)[-60:]
        most_bytes = home.settings.limits.build_disk_mb * MB
        unpack(home.store.file(source.upload), name, None, most_bytes)
    elif not source.manifest:
        raise UsageError("a file that is no .tar, .tar.gz or .zip needs a manifest beside it")
    else:
        try:
            file_name(name)
        except ValueError as error:
            raise UsageError(f"the upload's name {error}") from None
    return replace(source, commit=None, upload_name=name)


def _check_pace(session: Session, home: Home, account: Account) -> None:
    recent = Submission.account_id == account.id, Submission.created_s > time.time() - 86_400
    most = home.settings.submissions_per_day
    if (
        account.role != "admin"
        and session.scalars(select(func.count()).where(*recent)).one() >= most
    ):
        raise RefusedError(
            HTTPStatus.TOO_MANY_REQUESTS, f"an account may submit {most} times a day"
        )
