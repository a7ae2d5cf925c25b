"""Commands that administer the database: `keys`, `accounts`, `backup`, `restore` and `replay`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from askless.core.caller import COMMAND_LINE, DEFAULT_SITE, StaffRole

if TYPE_CHECKING:
    from askless.database.database import Database

_DEFAULT_BASE_URL = "http://127.0.0.1:8000"

BaseUrl = Annotated[
    str | None,
    typer.Option(help="Where browsers reach Askless. Default ASKLESS_PUBLIC_URL, or this machine."),
]

app = typer.Typer()
_keys_app = typer.Typer(help="Manage API keys.", no_args_is_help=True)
_accounts_app = typer.Typer(help="Manage the accounts that sign in.", no_args_is_help=True)
app.add_typer(_keys_app, name="keys")
app.add_typer(_accounts_app, name="accounts")


@_keys_app.command("create")
def create_api_key(
    role: Annotated[StaffRole, typer.Option()],
    site: Annotated[str, typer.Option(help="Created if it is new.")] = DEFAULT_SITE,
    name: Annotated[str | None, typer.Option(help="What the key is for.")] = None,
    expires_in_days: float | None = None,
) -> None:
    """Print a new key. Only its hash and its prefix are stored."""
    from askless.auth.keys import create_key
    from askless.auth.schemas import KeyRequest

    request = KeyRequest(role=role, site=site, name=name, expires_in_days=expires_in_days)
    with _open_database().begin_write(COMMAND_LINE) as tx:
        created = create_key(tx, request)
    print(created.key)


@_accounts_app.command("setup")
def print_setup_link(url: BaseUrl = None) -> None:
    """Print a one-time link that creates the first administrator."""
    from askless.auth.accounts.links import create_setup_link

    database = _open_database()
    with database.begin_write(COMMAND_LINE) as tx:
        link = create_setup_link(tx)
    print(_resolve_base_url(database, url) + link.path)


@_accounts_app.command("reset")
def print_password_link(username: str, url: BaseUrl = None) -> None:
    """Print a one-time link that sets a new password."""
    from askless.auth.accounts.links import create_password_link
    from askless.auth.accounts.service import get_account_by_username

    database = _open_database()
    with database.begin_write(COMMAND_LINE) as tx:
        _, link = create_password_link(tx, get_account_by_username(tx, username).id)
    print(_resolve_base_url(database, url) + link.path)


@_accounts_app.command("recover")
def recover_access(
    username: Annotated[str | None, typer.Argument(help="Whose password to reset.")] = None,
    url: BaseUrl = None,
) -> None:
    """Allow passwords for an hour if single sign-on fails, and print a link that signs in."""
    from askless.auth.accounts.links import create_password_link, create_setup_link
    from askless.auth.accounts.service import get_account_by_username, has_administrator
    from askless.auth.accounts.sign_on import start_recovery

    database = _open_database()
    with database.begin_write(COMMAND_LINE) as tx:
        start_recovery(tx)
        if username:
            path = create_password_link(tx, get_account_by_username(tx, username).id)[1].path
        else:
            path = "/sign-in" if has_administrator(tx) else create_setup_link(tx).path
    print(_resolve_base_url(database, url) + path)


@_accounts_app.command("list")
def print_accounts() -> None:
    """Print each account's username, role, site and state."""
    from askless.auth.accounts.service import list_all_accounts

    with _open_database().begin_read(COMMAND_LINE) as tx:
        for account in list_all_accounts(tx):
            state = "disabled" if account.disabled_at else "enabled"
            print(account.username, account.role, account.site, state, sep="\t")


@app.command("backup")
def create_backup_file(file: Annotated[Path, typer.Argument(dir_okay=False)]) -> None:
    """Copy the database to a new file, even while it is in use."""
    from askless.core.logs import configure_logs
    from askless.core.settings import Settings
    from askless.maintenance.backup import create_backup, open_backup_source

    configure_logs()  # on a full disk, the audit entry goes to standard error
    row_count = create_backup(open_backup_source(Settings()), file)
    print(f"Backed up {row_count:,} rows to {file}")


@app.command("restore")
def restore_backup_file(file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)]) -> None:
    """Fill an empty database, SQLite or PostgreSQL, from a backup."""
    from askless.core.settings import Settings
    from askless.database.database import Database
    from askless.maintenance.backup import restore_backup

    row_count = restore_backup(Database(Settings()), file)
    print(f"Restored {row_count:,} rows from {file}")


@app.command("replay")
def verify_stored_decisions() -> None:
    """Check that every stored session still gets the same decision."""
    from askless.maintenance.replay import replay_sessions

    session_count = mismatch_count = 0
    with _open_database().begin_read() as tx:
        for session_id, is_match in replay_sessions(tx):
            session_count += 1
            if not is_match:
                mismatch_count += 1
                print(f"Session {session_id} comes out differently")
    print(f"Replayed {session_count:,} sessions: {mismatch_count:,} differ")
    if mismatch_count:
        raise typer.Exit(1)


def _open_database() -> "Database":
    """Open and migrate the database that the environment's settings name."""
    from askless.core.settings import Settings
    from askless.server.bootstrap import open_database

    return open_database(Settings())


def _resolve_base_url(database: "Database", url: str | None) -> str:
    return str(url or database.settings.public_url or _DEFAULT_BASE_URL).rstrip("/")
