"""Accounts, their passwords, and the tokens that stand for them."""

import hashlib
import re
import secrets
import threading
import time
import unicodedata
from functools import cache
from http import HTTPStatus
from typing import Literal, get_args

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from reeds_ros.errors import UsageError, printable
from reeds_ros.service.refusals import RefusedError, not_found
from reeds_ros.service.tables import Account, Token

Role = Literal["submitter", "annotator", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)
LOGIN_S = 14 * 86_400
PASSWORD_LENGTHS = range(10, 1001)

_NAME = re.compile(r"[a-z0-9][a-z0-9_.-]{0,39}")
_MOST_TOKENS = 50
_HASHER = PasswordHasher()
_HASHING = threading.Semaphore(4)  # Each takes 64 MB.


def find_account(session: Session, name: str) -> Account | None:
    if not _NAME.fullmatch(name := name.strip().lower()):
        return None
    return session.scalar(select(Account).where(Account.name == name))


def has_admin(session: Session) -> bool:
    return _admins(session) > 0


def hash_password(password: str) -> str:
    """Slow, so call it outside a transaction."""
    if len(password) not in PASSWORD_LENGTHS:
        raise UsageError(
            f"a password needs {PASSWORD_LENGTHS[0]} to {PASSWORD_LENGTHS[-1]} characters"
        )
    with _HASHING:
        return _HASHER.hash(_encoded(password))


def check_password(account: Account | None, password: str) -> Account:
    """It takes as long for a name that no account has."""
    try:
        with _HASHING:
            _HASHER.verify(account.password_hash if account else _decoy(), _encoded(password))
    except VerificationError:
        account = None
    if account is None:
        raise RefusedError(HTTPStatus.UNAUTHORIZED, "the name or the password is wrong")
    return account


def add_account(session: Session, name: str, password_hash: str, role: Role) -> Account:
    if not _NAME.fullmatch(name := name.strip().lower()):
        raise UsageError("a name is up to 40 of a-z 0-9 _ . -, and starts with a letter or digit")
    if name == "baseline" or find_account(session, name):
        raise RefusedError(HTTPStatus.CONFLICT, f"the name {name} is taken")
    session.add(account := Account(name=name, role=role, password_hash=password_hash))
    session.flush()
    return account


def set_role(session: Session, name: str, role: Role) -> Account:
    if (account := find_account(session, name)) is None:
        raise not_found("account")
    if account.role == "admin" != role and _admins(session) == 1:
        raise RefusedError(HTTPStatus.CONFLICT, "the last admin must stay one")
    account.role = role
    return account


def set_password(session: Session, account_id: int, password_hash: str) -> None:
    """Whoever knew the old one may have made tokens, so all of them end."""
    session.get_one(Account, account_id).password_hash = password_hash
    session.execute(delete(Token).where(Token.account_id == account_id))


def add_token(session: Session, account_id: int, label: str | None) -> str:
    """One with no label is a browser's. Only its hash is kept."""
    session.execute(delete(Token).where(Token.expires_s < time.time()))
    if label is not None:
        if not 0 < len(label := printable(label).strip()) <= 60:
            raise UsageError("a token needs a label of up to 60 characters")
        if len(api_tokens(session, account_id)) >= _MOST_TOKENS:
            raise UsageError(f"an account has at most {_MOST_TOKENS} tokens; revoke one first")
    secret, expires_s = (
        f"reeds_{secrets.token_urlsafe(32)}",
        None if label else time.time() + LOGIN_S,
    )
    session.add(
        Token(account_id=account_id, sha256=_digest(secret), label=label, expires_s=expires_s)
    )
    return secret


def api_tokens(session: Session, account_id: int) -> list[Token]:
    own = Token.account_id == account_id, Token.label.is_not(None)
    return list(session.scalars(select(Token).where(*own).order_by(Token.id)))


def revoke_token(session: Session, account_id: int, token_id: int) -> None:
    if (token := session.get(Token, token_id)) is None or token.account_id != account_id:
        raise not_found("token")
    session.delete(token)


def end_login(session: Session, secret: str) -> None:
    session.execute(delete(Token).where(Token.sha256 == _digest(secret)))


def account_of(session: Session, secret: str) -> Account | None:
    is_valid = Token.expires_s.is_(None) | (Token.expires_s > time.time())
    return session.scalar(
        select(Account).join(Token).where(Token.sha256 == _digest(secret), is_valid)
    )


def _admins(session: Session) -> int:
    return session.scalars(select(func.count()).where(Account.role == "admin")).one()


def _encoded(password: str) -> bytes:
    """Keyboards differ in how they compose an accent."""
    return unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


@cache
def _decoy() -> str:
    return _HASHER.hash(secrets.token_bytes())
