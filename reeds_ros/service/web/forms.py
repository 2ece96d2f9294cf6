"""The pages with a form, and what sending it does. A refused form comes back as it was filled."""

import shutil
from collections.abc import AsyncIterator, Callable
from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.datastructures import FormData, UploadFile

from reeds_ros.errors import ReedsError, UsageError
from reeds_ros.service import accounts, submissions
from reeds_ros.service.refusals import status_of
from reeds_ros.service.tables import Account
from reeds_ros.service.web import api, logins
from reeds_ros.service.web.context import LOGIN_COOKIE, Admin, Member, Number, Served, Submitter
from reeds_ros.service.web.guards import FORM_FIELD, check_form_token, check_site
from reeds_ros.service.web.pages import Framed, set_cookie
from reeds_ros.service.web.rendering import Frame, render
from reeds_ros.submission.building import Source

router = APIRouter(include_in_schema=False, default_response_class=HTMLResponse)

_MOST_FILES = 52  # a submission, its weights and its rootfs


async def _form(request: Request) -> AsyncIterator[FormData]:
    """Name it after the account, so that a stranger's upload is not read."""
    check_site(request)
    async with request.form(max_files=_MOST_FILES, max_fields=20) as form:
        check_form_token(request, form.get(FORM_FIELD))
        yield form


Form = Annotated[FormData, Depends(_form)]


@router.get("/register")
def register_page(frame: Framed, key: str = "") -> str:
    return _entrance("register", frame, FormData(key=key))


@router.post("/register")
def register(form: Form, request: Request, service: Served, frame: Framed) -> Response:
    def work() -> Response:
        own = (text_of(form, name) for name in ("name", "password", "key"))
        return _logged_in(request, service, logins.register(request, service, *own))

    return _tried(work, lambda error: _entrance("register", frame, form, error))


@router.get("/login")
def login_page(frame: Framed) -> str:
    return _entrance("login", frame, FormData())


@router.post("/login")
def login(form: Form, request: Request, service: Served, frame: Framed) -> Response:
    def work() -> Response:
        account = logins.check_login(
            request, service, text_of(form, "name"), text_of(form, "password")
        )
        return _logged_in(request, service, account)

    return _tried(work, lambda error: _entrance("login", frame, form, error))


@router.post("/logout")
def logout(_: Member, __: Form, request: Request, service: Served) -> Response:
    with service.database.writing(is_news=False) as session:
        accounts.end_login(session, request.cookies.get(LOGIN_COOKIE, ""))
    (response := go_to("/")).delete_cookie(LOGIN_COOKIE)
    return response


@router.get("/account")
def account_page(account: Member, service: Served, frame: Framed) -> str:
    return _account(service, account, frame)


@router.post("/account/tokens")
def new_token(account: Member, form: Form, service: Served, frame: Framed) -> Response:
    def work() -> Response:
        secret = logins.new_token(service, account, text_of(form, "label"))
        return HTMLResponse(_account(service, account, frame, secret=secret))

    return _tried(work, lambda error: _account(service, account, frame, error))


@router.post("/account/tokens/{number}/revoke")
def revoke_token(account: Member, _: Form, number: Number, service: Served) -> Response:
    api.revoke_token(account, number, service)
    return go_to("/account")


@router.post("/account/password")
def change_password(
    account: Member, form: Form, request: Request, service: Served, frame: Framed
) -> Response:
    def work() -> Response:
        logins.check_login(request, service, account.name, text_of(form, "old"))
        password_hash = accounts.hash_password(text_of(form, "password"))
        with service.database.writing(is_news=False) as session:
            accounts.set_password(session, account.id, password_hash)
        return _logged_in(request, service, account)

    return _tried(work, lambda error: _account(service, account, frame, error))


@router.get("/submit")
def submit_page(_: Submitter, service: Served, frame: Framed) -> str:
    return _submit(service, frame, FormData())


@router.post("/submit")
def submit(account: Submitter, form: Form, service: Served, frame: Framed) -> Response:
    def kept(name: str) -> list[tuple[str, str | None]]:
        given = [each for each in form.getlist(name) if isinstance(each, UploadFile) and each.size]
        return [(_keep(service, account, each), each.filename) for each in given]

    def work() -> Response:
        service.check_open()
        kept("files")
        url, commit, manifest = (text_of(form, name) for name in ("git_url", "commit", "manifest"))
        upload, upload_name = next(iter(kept("upload")), (None, None))
        source = Source(
            url.strip(), commit, upload, upload_name, manifest if manifest.strip() else None
        )
        return go_to(
            f"/algorithms/{submissions.submit(service.database, service.home, account, source).id}"
        )

    return _tried(work, lambda error: _submit(service, frame, form, error))


@router.post("/algorithms/{number}/approval")
def approve(admin: Admin, form: Form, number: Number, service: Served) -> Response:
    api.approve(admin, number, api.Approval(approved=text_of(form, "approved") == "yes"), service)
    return go_to(f"/algorithms/{number}")


@router.post("/algorithms/{number}/stop")
def stop(admin: Admin, _: Form, number: Number, service: Served) -> Response:
    api.stop(admin, number, service)
    return go_to(f"/algorithms/{number}")


@router.post("/algorithms/{number}/retry")
def retry(admin: Admin, _: Form, number: Number, service: Served) -> Response:
    api.retry(admin, number, service)
    return go_to(f"/algorithms/{number}")


@router.post("/admin/roles")
def set_role(admin: Admin, form: Form, service: Served) -> Response:
    if (role := next((r for r in accounts.ROLES if r == text_of(form, "role")), None)) is None:
        raise UsageError(f"a role is one of {', '.join(accounts.ROLES)}")
    api.set_role(admin, text_of(form, "name"), api.NewRole(role=role), service)
    return go_to("/admin")


def text_of(form: FormData, name: str) -> str:
    return value if isinstance(value := form.get(name), str) else ""


def go_to(path: str) -> Response:
    return RedirectResponse(path, HTTPStatus.SEE_OTHER)


def _tried(work: Callable[[], Response], again: Callable[[str], str]) -> Response:
    try:
        return work()
    except ReedsError as error:
        return HTMLResponse(again(str(error)), status_of(error))


def _logged_in(request: Request, service: Served, account: Account) -> Response:
    response = go_to(
        {"admin": "/admin", "submitter": "/submissions"}.get(account.role, "/annotate")
    )
    secret = logins.new_token(service, account, None)
    set_cookie(request, response, LOGIN_COOKIE, secret, accounts.LOGIN_S)
    return response


def _keep(service: Served, account: Account, upload: UploadFile) -> str:
    with service.home.store.arriving() as path:
        with path.open("wb") as file:
            shutil.copyfileobj(upload.file, file)
        return submissions.keep_file(service.database, service.home, account, path)


def _entrance(kind: str, frame: Frame, form: FormData, error: str = "") -> str:
    values = {name: text_of(form, name) for name in ("name", "key")}
    return render("entrance", frame, kind=kind, error=error, **values)


def _account(
    service: Served, account: Account, frame: Frame, error: str = "", secret: str = ""
) -> str:
    with service.database.reading() as session:
        tokens = accounts.api_tokens(session, account.id)
    return render("account", frame, tokens=tokens, error=error, secret=secret)


def _submit(service: Served, frame: Frame, form: FormData, error: str = "") -> str:
    values = {name: text_of(form, name) for name in ("git_url", "commit", "manifest")}
    return render("submit", frame, settings=service.home.settings, error=error, **values)
