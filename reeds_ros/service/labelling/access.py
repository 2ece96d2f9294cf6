"""Who has agreed to handle unblurred data, and what each person was sent."""

import hashlib
from http import HTTPStatus
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from reeds_ros.log.documents import read_text
from reeds_ros.service.database import Database
from reeds_ros.service.document import Document
from reeds_ros.service.refusals import RefusedError
from reeds_ros.service.settings import Home
from reeds_ros.service.tables import Acceptance, Account, RunEntry, View

AGREEMENT_FILE = "agreement.txt"
VIEWS_A_PAGE = 500


def agreement(home: Home) -> tuple[str, str]:
    """The operator's text or else ours, and its SHA-256."""
    own = home.folder / AGREEMENT_FILE
    lines = read_text(
        own if own.exists() else Path(__file__).with_name(AGREEMENT_FILE)
    ).splitlines()
    text = "\n".join(line.rstrip() for line in lines).strip()
    return text, hashlib.sha256(text.encode()).hexdigest()


def accepted_s(session: Session, home: Home, account: Account) -> float | None:
    """When they accepted the agreement as it now reads."""
    own = Acceptance.account_id == account.id, Acceptance.sha256 == agreement(home)[1]
    return session.scalar(select(Acceptance.accepted_s).where(*own))


def accept(database: Database, home: Home, account: Account, read_sha256: str) -> None:
    text, sha256 = agreement(home)
    if read_sha256 != sha256:
        raise RefusedError(HTTPStatus.CONFLICT, "the agreement has changed; read it again")
    with database.writing(is_news=False) as session:
        if accepted_s(session, home, account) is None:
            session.add(Acceptance(account_id=account.id, sha256=sha256, text=text))


def acceptances(session: Session) -> list[Document]:
    query = select(Account.name, Acceptance.accepted_s, Acceptance.sha256, Acceptance.text)
    return [
        row._asdict() for row in session.execute(query.join(Acceptance).order_by(Acceptance.id))
    ]


def log_view(database: Database, account: Account, run_id: int, what: str, time_ms: int) -> None:
    """Before it is sent, so that what cannot be logged is not."""
    with database.writing(is_news=False) as session:
        session.add(View(account_id=account.id, run_id=run_id, what=what, time_ms=time_ms))


def views(session: Session, name: str | None, before: int | None) -> list[Document]:
    """The newest first."""
    columns = (
        View.id,
        Account.name,
        RunEntry.name.label("run"),
        View.what,
        View.time_ms,
        View.sent_s,
    )
    query = select(*columns).select_from(View).join(Account).join(RunEntry)
    query = query.where(Account.name == name) if name else query
    query = query.where(View.id < before) if before else query
    return [
        row._asdict() for row in session.execute(query.order_by(View.id.desc()).limit(VIEWS_A_PAGE))
    ]
