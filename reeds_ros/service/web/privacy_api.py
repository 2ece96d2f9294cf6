"""The HTTP API of the handling agreement, the log of views, and the demonstration sets."""

from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import FileResponse
from pydantic import Field

from reeds_ros.service.document import Document
from reeds_ros.service.jobs.folders import SET_FILE
from reeds_ros.service.labelling import access, chores, sources
from reeds_ros.service.refusals import not_found
from reeds_ros.service.web.bodies import Body
from reeds_ros.service.web.context import Admin, Annotator, Member, Number, Reading, Served

router = APIRouter(prefix="/api", tags=["privacy"])

Name = Annotated[str | None, Query(pattern=r"^[A-Za-z0-9_. -]{0,40}$")]
Before = Annotated[int | None, Query(ge=1, lt=2**31)]


class Consent(Body):
    """Of the text that was read."""

    sha256: str


class NewSet(Body):
    """Whole seconds, as the annotation tool counts them from 0. `leave_out` names streams."""

    start_s: int
    end_s: int
    leave_out: list[str] = Field(default=[])


class SignOff(Body):
    signed: bool


@router.get("/agreement")
def agreement(account: Annotator, session: Reading, service: Served) -> Document:
    text, sha256 = access.agreement(service.home)
    accepted_s = access.accepted_s(session, service.home, account)
    return {"text": text, "sha256": sha256, "accepted_s": accepted_s}


@router.post("/agreement/acceptances", status_code=HTTPStatus.NO_CONTENT)
def accept(account: Annotator, body: Consent, service: Served) -> None:
    access.accept(service.database, service.home, account, body.sha256)


@router.get("/agreement/acceptances")
def acceptances(_: Admin, session: Reading) -> list[Document]:
    return access.acceptances(session)


@router.get("/views")
def views(_: Admin, session: Reading, name: Name = None, before: Before = None) -> list[Document]:
    """What was sent to whom: the newest 500, of the account `name`, with an id `before` that."""
    return access.views(session, name and name.strip().lower(), before)


@router.post("/runs/{number}/demonstrations", status_code=HTTPStatus.ACCEPTED)
def make_set(admin: Admin, number: Number, body: NewSet, service: Served) -> Document:
    """Starts a job that blurs and scans a part of the run."""
    with service.database.reading() as session:
        run = sources.find_run(session, number)
    order = chores.demonstration_order(sources.recording_of(run), **body.model_dump())
    with service.database.writing() as session:
        return chores.chore_view(
            chores.ask(session, chores.DEMONSTRATION, number, admin, order), admin
        )


@router.get("/demonstrations")
def sets(account: Member, session: Reading) -> list[Document]:
    return chores.set_list(session, account)


@router.put("/demonstrations/{number}/sign-off", status_code=HTTPStatus.NO_CONTENT)
def sign_off(admin: Admin, number: Number, body: SignOff, service: Served) -> None:
    with service.database.writing() as session:
        chores.sign_off(chores.find_set(session, number), admin, is_signed=body.signed)


@router.get("/demonstrations/{number}/file", response_class=FileResponse)
def download(account: Member, number: Number, service: Served) -> Response:
    """A run in a tar file. Not even an admin gets one that is not signed off."""
    with service.database.reading() as session:
        chore = chores.find_set(session, number)
        if not (chore.signed_by and chore.folder) or chores.is_outdated(chore):
            raise not_found("demonstration set")
    access.log_view(service.database, account, chore.run_id, f"demonstration set {number}", 0)
    return FileResponse(
        service.home.job_folder(chore.folder) / SET_FILE,
        headers={"Content-Encoding": "identity"},
        filename=f"demonstration-{number}.tar",
    )
