"""Registering and logging in, for the API and the forms alike."""

import secrets
from http import HTTPStatus

from fastapi import Request

from reeds_ros.service import accounts
from reeds_ros.service.refusals import RefusedError
from reeds_ros.service.tables import Account
from reeds_ros.service.web.context import Service


def register(request: Request, service: Service, name: str, password: str, key: str) -> Account:
    """With the setup key, while there is no admin, the account becomes one."""
    service.attempts.register(request)
    password_hash = accounts.hash_password(password)
    with service.database.writing(is_news=False) as session:
        is_key = secrets.compare_digest(key.encode(), service.setup_key.encode())
        if key and (not is_key or accounts.has_admin(session)):
            raise RefusedError(HTTPStatus.FORBIDDEN, "this link for the first admin is not valid")
        if not key and service.home.settings.registration == "closed":
            raise RefusedError(HTTPStatus.FORBIDDEN, "ask this service's operator for an account")
        return accounts.add_account(session, name, password_hash, "admin" if key else "submitter")


def check_login(request: Request, service: Service, name: str, password: str) -> Account:
    service.attempts.log_in(request, name)
    with service.database.reading() as session:
        found = accounts.find_account(session, name)
    account = accounts.check_password(found, password)
    service.attempts.succeeded(request, name)
    return account


def new_token(service: Service, account: Account, label: str | None) -> str:
    with service.database.writing(is_news=False) as session:
        return accounts.add_token(session, account.id, label)
