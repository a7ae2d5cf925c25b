"""Startup: migrating the database and publishing the built-in screeners."""

from askless.calibrations.service import add_calibration
from askless.core.caller import DEFAULT_SITE
from askless.core.settings import Settings
from askless.database.database import Database
from askless.database.migrations import migrate
from askless.ehr.signing import add_missing_signing_keys, generate_signing_keys, list_public_keys
from askless.screeners.builtin import BUILTIN_SCREENERS, builtin_calibration
from askless.screeners.publishing import publish_screener
from askless.screeners.schemas import Publication
from askless.screeners.service import list_screener_rows
from askless.sites.service import ensure_site


def open_database(settings: Settings) -> Database:
    """Open and initialize the database. Replicas may race; no existing screener is changed."""
    database = Database(settings)
    with database.begin_write() as tx:
        migrate(tx.connection)
        ensure_site(tx, DEFAULT_SITE)
        for ehr in settings.ehrs:
            ensure_site(tx, ehr.site)
        for rule in settings.sign_on.rules if settings.sign_on else ():
            ensure_site(tx, rule.site)
        if settings.ehrs and not list_public_keys(tx):
            add_missing_signing_keys(tx, generate_signing_keys())
        existing = {row.name for row in list_screener_rows(tx, include_retired=True)}
        for name in (name for name in BUILTIN_SCREENERS if name not in existing):
            stored = add_calibration(tx, builtin_calibration(name))
            publish_screener(tx, name, Publication(calibration=stored.id))
    return database
