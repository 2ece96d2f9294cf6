"""The HTTP API. /openapi.json describes it."""

import shutil
from http import HTTPStatus
from pathlib import Path
from tempfile import mkdtemp
from typing import Annotated, Literal

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, JSONResponse
from pydantic import Field
from starlette.background import BackgroundTask

from reeds_ros.errors import UsageError
from reeds_ros.service import accounts, submissions, views
from reeds_ros.service.boards import list_boards, read_board
from reeds_ros.service.database import change_count
from reeds_ros.service.document import Document
from reeds_ros.service.jobs.folders import BUILD_LOG
from reeds_ros.service.refusals import not_found
from reeds_ros.service.tables import Account, Submission
from reeds_ros.service.web import logins
from reeds_ros.service.web.bodies import Body, write_body
from reeds_ros.service.web.context import Admin, Member, Number, Reading, Served, Submitter, Viewer
from reeds_ros.submission.building import Source
from reeds_ros.submission.manifest import Sha256
from reeds_ros.submission.store import sha256_of

router = APIRouter(prefix="/api")

_TEXT = "text/plain; charset=utf-8"
_Line = Annotated[str, Field(max_length=1000)]


class NewAccount(Body):
    name: _Line
    password: _Line
    setup_key: _Line = ""


class NewToken(Body):
    name: _Line
    password: _Line
    label: _Line = "API"


class NewRole(Body):
    role: accounts.Role


class NewSubmission(Body):
    """Either `git_url` and `commit`, or `upload`, the hash of a file, and `upload_name`."""

    git_url: _Line | None = None
    commit: _Line | None = None
    upload: Sha256 | None = None
    upload_name: _Line | None = None
    manifest: Annotated[str, Field(min_length=1)] | None = Field(
        default=None, description="YAML, in place of the submission's reeds.yaml"
    )


class Approval(Body):
    approved: bool


@router.get("/changes")
def changes(session: Reading) -> int:
    """A number that grows whenever a page may have changed."""
    return change_count(session)


@router.get("/boards")
def boards(session: Reading) -> dict[str, dict[str, int]]:
    """How many algorithms each task has at each preset. `any` is for those with no camera."""
    return list_boards(session)


@router.get("/boards/{task}/{preset}")
def board(task: str, preset: str, session: Reading) -> JSONResponse:
    """A table for each data revision and league. Entries have the keys of result.json."""
    return JSONResponse(read_board(session, task, preset))


@router.get("/runs")
def runs(session: Reading) -> list[Document]:
    return views.run_list(session)


@router.get("/runs/{number}")
def run(number: Number, session: Reading, viewer: Viewer) -> Document:
    """With its route, sensors and weather."""
    return views.run_view(session, number, viewer)


@router.post("/accounts", status_code=HTTPStatus.CREATED)
def register(body: NewAccount, request: Request, service: Served) -> Document:
    account = logins.register(request, service, body.name, body.password, body.setup_key)
    return views.account_view(account)


@router.get("/accounts")
def all_accounts(_: Admin, session: Reading) -> list[Document]:
    return views.account_list(session)


@router.put("/accounts/{name}/role")
def set_role(_: Admin, name: str, body: NewRole, service: Served) -> Document:
    with service.database.writing() as session:
        return views.account_view(accounts.set_role(session, name, body.role))


@router.get("/me")
def me(account: Member, session: Reading) -> Document:
    tokens = [
        {"id": each.id, "label": each.label} for each in accounts.api_tokens(session, account.id)
    ]
    return views.account_view(account) | {"tokens": tokens}


@router.post("/tokens", status_code=HTTPStatus.CREATED)
def new_token(body: NewToken, request: Request, service: Served) -> dict[str, str]:
    """Send it as `Authorization: Bearer TOKEN`. It is not shown again."""
    account = logins.check_login(request, service, body.name, body.password)
    return {"token": logins.new_token(service, account, body.label)}


@router.delete("/tokens/{number}", status_code=HTTPStatus.NO_CONTENT)
def revoke_token(account: Member, number: Number, service: Served) -> None:
    with service.database.writing(is_news=False) as session:
        accounts.revoke_token(session, account.id, number)


@router.get("/files")
def files(account: Submitter, session: Reading, service: Served) -> Document:
    """The `hashes` of your files, and `upload_mb`, the most that one may have."""
    hashes = submissions.files_of(session, account.id)
    return {"hashes": hashes, "upload_mb": service.home.settings.upload_mb}


@router.put(
    "/files/{sha256}",
    status_code=HTTPStatus.NO_CONTENT,
    openapi_extra={"requestBody": {"content": {"application/octet-stream": {}}}},
)
async def upload(account: Submitter, sha256: Sha256, request: Request, service: Served) -> None:
    """A source archive, a binary, weights or a root file system."""
    service.check_open()
    database, home = service.database, service.home
    declared_bytes = int(request.headers.get("content-length", 0))
    await run_in_threadpool(submissions.check_room, database, home, account, declared_bytes)
    with home.store.arriving() as path:
        await write_body(request, path)
        if await run_in_threadpool(sha256_of, path) != sha256:
            raise UsageError("the file that arrived has another SHA-256")
        await run_in_threadpool(submissions.keep_file, database, home, account, path)


@router.post("/submissions", status_code=HTTPStatus.CREATED)
def submit(account: Submitter, body: NewSubmission, service: Served) -> Document:
    service.check_open()
    source = Source(**body.model_dump())
    number = submissions.submit(service.database, service.home, account, source).id
    with service.database.reading() as session:
        return submission(number, session, account)


@router.get("/submissions")
def own_submissions(account: Submitter, session: Reading) -> list[Document]:
    """An admin gets everyone's."""
    return views.submission_list(session, account, of_all=account.role == "admin")


@router.get("/submissions/{number}")
def submission(number: Number, session: Reading, viewer: Viewer) -> Document:
    """Its hashes, its standings, and its results on each run."""
    return views.submission_view(session, submissions.visible(session, number, viewer), viewer)


@router.put("/submissions/{number}/approval", status_code=HTTPStatus.NO_CONTENT)
def approve(admin: Admin, number: Number, body: Approval, service: Served) -> None:
    with service.database.writing() as session:
        found = submissions.visible(session, number, admin)
        submissions.approve(session, found, is_approved=body.approved)


@router.post("/submissions/{number}/stop", status_code=HTTPStatus.NO_CONTENT)
def stop(admin: Admin, number: Number, service: Served) -> None:
    """Ends its jobs and withdraws its approval. Others in its pass begin again without it."""
    with service.database.writing() as session:
        submissions.stop(session, submissions.visible(session, number, admin))


@router.post("/submissions/{number}/retry", status_code=HTTPStatus.NO_CONTENT)
def retry(admin: Admin, number: Number, service: Served) -> None:
    """Starts again what failed or was stopped."""
    with service.database.writing() as session:
        submissions.retry(session, submissions.visible(session, number, admin))


@router.get("/submissions/{number}/build-log", response_class=FileResponse)
def build_log(account: Submitter, number: Number, session: Reading, service: Served) -> Response:
    if not (folder := _own(session, number, account).build_folder):
        raise not_found("log")
    return _log(service.home.job_folder(folder) / BUILD_LOG)


@router.get("/submissions/{number}/files/{part}", response_class=FileResponse)
def kept_file(
    account: Submitter,
    number: Number,
    part: Literal["source", "artefact"],
    session: Reading,
    service: Served,
) -> Response:
    """Exactly what was built, and what was run."""
    found = _own(session, number, account)
    if not (sha256 := (found.built or {}).get(part)):
        raise not_found("file")
    name = (part == "source" and found.source["upload_name"]) or f"{part}.tar"
    return FileResponse(
        service.home.store.file(sha256), 200, None, "application/octet-stream", filename=name
    )


@router.get("/evaluations/{number}/log", response_class=FileResponse)
def evaluation_log(
    account: Submitter, number: Number, session: Reading, service: Served
) -> Response:
    """Only on a demonstration run."""
    folder, name = views.pass_folder(session, service.home, number, account)
    return _log(folder / "logs" / f"{name}.log")


@router.get("/evaluations/{number}/outputs", response_class=FileResponse)
def outputs(account: Submitter, number: Number, session: Reading, service: Served) -> Response:
    """A tar file with a bag for each preset. Only on a demonstration run."""
    folder, name = views.pass_folder(session, service.home, number, account)
    if not (bags := folder / "outputs" / "0" / name).is_dir():
        raise not_found("output")
    scratch = mkdtemp(prefix=".sending-", dir=service.home.folder)
    archive = shutil.make_archive(f"{scratch}/outputs", "tar", bags)
    return FileResponse(
        archive, filename="outputs.tar", background=BackgroundTask(shutil.rmtree, scratch)
    )


@router.get("/jobs")
def jobs(_: Admin, session: Reading) -> list[Document]:
    """Those that run, and then the newest."""
    return views.job_list(session)


def _own(session: Reading, number: int, account: Account) -> Submission:
    if not submissions.is_insider(found := submissions.visible(session, number, account), account):
        raise not_found("submission of yours")
    return found


def _log(path: Path) -> Response:
    return FileResponse(path, media_type=_TEXT) if path.exists() else Response(media_type=_TEXT)
