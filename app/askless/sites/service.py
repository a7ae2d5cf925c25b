"""Sites: clinics whose sessions are isolated from each other, each with its own help text.

A site's `name` is a permanent identifier: integrators route webhooks by it, exports hold it, and
it is part of the digest that links a subject's dataset rows. Renaming changes only the `title`.
"""

from dataclasses import dataclass
from zoneinfo import ZoneInfo

from pydantic import HttpUrl
from sqlalchemy import bindparam, select

from askless.audit.service import list_changes, record_audit_entry
from askless.database.names import reject_case_conflict, reject_used_name
from askless.database.paging import AnyRow, Page, Paging, fetch_page
from askless.database.transaction import Transaction
from askless.languages.phrases import PHRASES
from askless.languages.service import get_uploaded_phrases
from askless.languages.tags import get_base_tag
from askless.sites.errors import SiteExistsError, SiteNotFoundError
from askless.sites.schemas import SiteRename, SiteRequest, SiteView, get_origin
from askless.sites.tables import sites
from askless_engines.data.instrument import localize_text, select_language

DEFAULT_HELP = PHRASES["default_help"]

SITE_NAMES = select(sites.c.name)

_SELECT_TITLES = select(sites.c.name, sites.c.title)
_SELECT_BY_NAME = select(sites).where(sites.c.name == bindparam("name"))


@dataclass(frozen=True, slots=True)
class PatientHelp:
    """The help text for a patient in crisis, and the language that they requested."""

    translations: dict[str, str]
    language: str

    @property
    def text(self) -> str:
        return self.translations[self.text_language]

    @property
    def text_language(self) -> str:
        return select_language(self.translations, self.language) or "en"


def ensure_site(tx: Transaction, name: str) -> bool:
    """Create the site `name` unless it exists. Return whether it was created."""
    if tx.execute(_SELECT_BY_NAME, {"name": name}).first():
        return False
    reject_case_conflict(tx, "site", sites.c.name, name)
    # Otherwise a key for a renamed site's title would create a second site, with no clinician.
    reject_used_name(tx, "site", sites.c.title, name)
    return tx.insert_if_absent(sites, name=name)


def create_site(tx: Transaction, name: str) -> None:
    """Add a site with the default help text. Unlike `save_site`, it never overwrites one."""
    if not ensure_site(tx, name):
        raise SiteExistsError(f"There is a site named {name!r} already.")
    record_audit_entry(tx, "site.save", name)


def save_site(tx: Transaction, name: str, request: SiteRequest) -> SiteView:
    """Set the fields that `request` gives, and create the site if it is new."""
    ensure_site(tx, name)
    values = request.model_dump(exclude_unset=True) or {"help": None}
    if "return_origins" in values:
        values["return_origins"] = sorted(set(map(get_origin, request.return_origins)))
    tx.execute(sites.update().where(sites.c.name == name).values(values))
    record_audit_entry(tx, "site.save", name)
    return get_site(tx, name)


def rename_site(tx: Transaction, name: str, request: SiteRename) -> SiteView:
    """Set a site's title, which must be neither the name nor the title of another site."""
    site, title = get_site(tx, name), request.title or name
    if changes := list_changes({"title": site.title}, {"title": title}):
        if title != name:
            for column in (sites.c.name, sites.c.title):
                reject_used_name(tx, "site", column, title, sites.c.name != name)
        tx.execute(sites.update().filter_by(name=name).values(title=request.title))
        record_audit_entry(tx, "site.rename", name, **changes)
    return get_site(tx, name)


def get_site(tx: Transaction, name: str) -> SiteView:
    row = tx.execute(_SELECT_BY_NAME, {"name": name}).first()
    if row is None:
        raise SiteNotFoundError(name)
    return _build_view(row)


def get_time_zone(tx: Transaction, site: str) -> ZoneInfo:
    return ZoneInfo(get_site(tx, site).time_zone)


def is_return_url_allowed(tx: Transaction, site: str, url: str) -> bool:
    return get_origin(HttpUrl(url)) in get_site(tx, site).return_origins


def get_patient_help(tx: Transaction, site: str, language: str) -> PatientHelp:
    """Return a site's help text.

    In a language that the site has not translated, it is the default text followed by the site's.
    A site's text without a language serves every built-in one.
    """
    site_help, phrases = get_site(tx, site).help, get_uploaded_phrases(tx, language)
    uploaded = {language: phrases["default_help"]} if phrases else {}
    if site_help == DEFAULT_HELP:
        return PatientHelp(DEFAULT_HELP | uploaded, language)
    if isinstance(site_help, str):
        site_help, defaults = {"en": site_help}, uploaded
    else:
        defaults = DEFAULT_HELP | uploaded
    fallbacks = {tag: f"{text}\n\n{localize_text(site_help)}" for tag, text in defaults.items()}
    # The site's own `es` outranks a default in `es-MX`.
    missing = {tag: text for tag, text in fallbacks.items() if get_base_tag(tag) not in site_help}
    return PatientHelp(missing | site_help, language)


def list_sites(tx: Transaction, paging: Paging) -> Page[SiteView]:
    return fetch_page(tx, select(sites), sites.c.name, paging, _build_view, ascending=True)


def list_site_names(tx: Transaction) -> list[str]:
    return list(tx.execute(SITE_NAMES.order_by(sites.c.name)).scalars())


def list_site_titles(tx: Transaction) -> dict[str, str]:
    """Map each site's name to its title, in the order of the titles."""
    titles = {name: title or name for name, title in tx.execute(_SELECT_TITLES)}
    return dict(sorted(titles.items(), key=lambda pair: pair[1].casefold()))


def _build_view(row: AnyRow) -> SiteView:
    return SiteView(
        name=row.name,
        title=row.title or row.name,
        help=row.help or DEFAULT_HELP,
        time_zone=row.time_zone,
        return_origins=row.return_origins,
    )
