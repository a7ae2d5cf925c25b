"""The instructions that a new installation prints for creating its first administrator."""

import sys

from askless.auth.accounts.links import SETUP_LINK_MINUTES, create_setup_link
from askless.auth.accounts.service import has_administrator
from askless.auth.accounts.sign_on import find_provider
from askless.database.database import Database


def print_setup_instructions(database: Database, url: str, command: str = "askless") -> None:
    """Print a setup link on a terminal. Other output may be logged, so it gets a command."""
    with database.begin_write() as tx:
        if has_administrator(tx) or find_provider(tx):
            return
        link = create_setup_link(tx) if sys.stdout.isatty() else None
    if link:
        instruction = (
            f"open this link within {SETUP_LINK_MINUTES} minutes:\n\n    {url}{link.path}\n"
        )
    else:
        instruction = f"run: {command} accounts setup --url {url}"
    print(f"To create the first administrator, {instruction}", flush=True)
