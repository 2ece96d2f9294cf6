"""The pages that only show something."""

import re
import secrets
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse

from reeds_ros.service import accounts, views
from reeds_ros.service.boards import board_csv, read_board
from reeds_ros.service.refusals import not_found
from reeds_ros.service.web import contents
from reeds_ros.service.web.context import Admin, Number, Reading, Served, Submitter, Viewer
from reeds_ros.service.web.guards import FORM_COOKIE
from reeds_ros.service.web.rendering import ASSETS, Frame, asset, render

router = APIRouter(include_in_schema=False, default_response_class=HTMLResponse)


def set_cookie(request: Request, response: Response, name: str, value: str, age_s: int) -> None:
    public_url = request.app.state.service.home.settings.public_url or ""
    is_secure = request.url.scheme == "https" or public_url.startswith("https:")
    response.set_cookie(name, value, age_s, secure=is_secure, httponly=True, samesite="lax")


def _frame(request: Request, response: Response, viewer: Viewer, service: Served) -> Frame:
    if not re.fullmatch(r"[0-9a-f]{32}", token := request.cookies.get(FORM_COOKIE, "")):
        token = secrets.token_hex(16)
    set_cookie(request, response, FORM_COOKIE, token, accounts.LOGIN_S)
    return Frame(viewer, token, service.database.changes())


Framed = Annotated[Frame, Depends(_frame)]


@router.get("/")
def front(session: Reading, frame: Framed) -> str:
    return contents.front_page(session, frame)


@router.get("/boards/{task}/{preset}.csv")
def board_as_csv(task: str, preset: str, session: Reading) -> Response:
    text = board_csv(read_board(session, task, preset))  # which knows both names
    disposition = f'attachment; filename="{task}-{preset}.csv"'
    return Response(text, headers={"Content-Disposition": disposition}, media_type="text/csv")


@router.get("/boards/{task}/{preset}.json")
def board_as_json(task: str, preset: str, session: Reading) -> Response:
    return JSONResponse(read_board(session, task, preset))


@router.get("/boards/{task}/{preset}")
def board(task: str, preset: str, session: Reading, frame: Framed) -> str:
    return contents.board_page(session, frame, task, preset)


@router.get("/algorithms/{number}")
def algorithm(number: Number, session: Reading, frame: Framed) -> str:
    return contents.algorithm_page(session, frame, number)


@router.get("/runs")
def runs(session: Reading, frame: Framed) -> str:
    return contents.runs_page(session, frame)


@router.get("/runs/{number}")
def run(number: Number, session: Reading, frame: Framed) -> str:
    return contents.run_page(session, frame, number)


@router.get("/submissions")
def own_submissions(account: Submitter, session: Reading, frame: Framed) -> str:
    listed = views.submission_list(session, account, of_all=False)
    return render("submissions", frame, submissions=listed)


@router.get("/admin")
def admin(account: Admin, session: Reading, frame: Framed, service: Served) -> str:
    return render(
        "admin",
        frame,
        submissions=views.submission_list(session, account, of_all=True),
        jobs=views.job_list(session),
        accounts=views.account_list(session),
        unreadable=[run for run in views.run_list(session) if not run["readable"]],
        roles=accounts.ROLES,
        no_sandbox=service.no_sandbox,
    )


@router.get("/static/{name}")
def static(name: str) -> Response:
    if name not in ASSETS:
        raise not_found("file")
    return Response(asset(name), media_type=ASSETS[name])
