"""`reeds account`: makes an account on a service, or gives one a role or a new password."""

import argparse
import sys
from getpass import getpass

from reeds_ros.cli.service_arguments import add_data_argument, opened_service
from reeds_ros.errors import UsageError
from reeds_ros.service import accounts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")
    add_data_argument(parser)
    parser.add_argument("--role", choices=accounts.ROLES, help="default for a new one: submitter")
    meaning = "ask for a new password, as for a new account; a pipe may give it"
    parser.add_argument("--reset-password", action="store_true", help=meaning)


def run(arguments: argparse.Namespace) -> int:
    with opened_service(arguments.data, may_be_new=True) as (home, database):
        with database.reading() as session:
            account = accounts.find_account(session, arguments.name)
        needs_password = account is None or arguments.reset_password
        password_hash = accounts.hash_password(_password()) if needs_password else ""
        with database.writing() as session:
            if account is None:
                role: accounts.Role = arguments.role or "submitter"
                account = accounts.add_account(session, arguments.name, password_hash, role)
            elif password_hash:
                accounts.set_password(session, account.id, password_hash)
            if arguments.role:
                account = accounts.set_role(session, account.name, arguments.role)
    print(f"{account.name} has the role {account.role} in {home.folder}")
    return 0


def _password() -> str:
    if not sys.stdin.isatty():
        return sys.stdin.readline().rstrip("\r\n")
    if (password := getpass()) != getpass("Again: "):
        raise UsageError("the two passwords differ")
    return password
