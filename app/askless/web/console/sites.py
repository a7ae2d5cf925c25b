"""Pages that create and rename sites, and edit their help text and settings."""

from fastapi import Request, Response

from askless.context import Context
from askless.database.paging import Paging
from askless.http.bodies import MAX_DOCUMENT_BYTES
from askless.http.routing import PagingQuery
from askless.languages.phrases import BUILTIN_LANGUAGES
from askless.languages.tags import get_native_name
from askless.sites import service
from askless.sites.schemas import SiteRename, SiteRequest, list_time_zones
from askless.web.forms.controls import Control
from askless.web.forms.form import Form, FormData, parse_form
from askless.web.rendering import redirect_to, render_form
from askless.web.routing import AdminPage, create_page_router
from askless_engines.data.instrument import Language, Name

router = create_page_router("/sites")

_NAME_CONTROL = Control(
    "name",
    "Name",
    "Letters, digits and hyphens, as in north-wing. Programs keep using it if you rename the site.",
    required=True,
)
_TITLE_CONTROL = Control("title", "New name", "Leave it blank to use the short name.")
_NEW_LANGUAGE_CONTROLS = (
    Control("language", "Language code", "Such as fr or pt-BR."),
    Control("text", "Help text in that language", rows=5),
)
_HELP_PREFIX = "help."


@router.get("")
async def show_sites(request: Request, context: AdminPage, paging: PagingQuery) -> Response:
    return await _render_site_list(request, context, paging, Form([_NAME_CONTROL]))


@router.post("")
async def create_site(request: Request, context: AdminPage) -> Response:
    form = Form([_NAME_CONTROL], await parse_form(request))
    with form.capture_errors(site_exists="name", name_conflict="name"):
        site = form.validate_field("name", Name)
        await context.write(service.create_site, site)
        flash = "The site is added. Check its help text."
        return redirect_to(request, f"/admin/sites/{site}", flash)
    return await _render_site_list(request, context, Paging(), form)


@router.get("/{site}")
async def show_site(request: Request, context: AdminPage, site: Name) -> Response:
    help_text = (await context.read(service.get_site, site)).help
    translations = {"en": help_text} if isinstance(help_text, str) else help_text
    form = _build_help_form({_HELP_PREFIX + tag: [text] for tag, text in translations.items()})
    return render_form(request, "console/site.html", form, site=site)


@router.post("/{site}", max_body_size=MAX_DOCUMENT_BYTES)
async def save_help(request: Request, context: AdminPage, site: Name) -> Response:
    form = _build_help_form(await parse_form(request))
    with form.capture_errors():
        site_request = SiteRequest(help=_parse_translations(form) or None)
        await context.write(service.save_site, site, site_request)
        return redirect_to(request, f"/admin/sites/{site}", "The help text is saved.")
    return render_form(request, "console/site.html", form, site=site)


@router.get("/{site}/rename")
async def show_rename_form(request: Request, context: AdminPage, site: Name) -> Response:
    title = (await context.read(service.get_site, site)).title
    form = Form([_TITLE_CONTROL], {"title": [title]})
    return render_form(request, "console/site_rename.html", form, site=site)


@router.post("/{site}/rename")
async def rename_site(request: Request, context: AdminPage, site: Name) -> Response:
    form = Form([_TITLE_CONTROL], await parse_form(request))
    with form.capture_errors(name_conflict="title"):
        await context.write(
            service.rename_site, site, SiteRename(title=form.parse_values().get("title"))
        )
        return redirect_to(request, "/admin/sites", "The site is renamed.")
    return render_form(request, "console/site_rename.html", form, site=site)


@router.get("/{site}/settings")
async def show_settings(request: Request, context: AdminPage, site: Name) -> Response:
    form = _build_settings_form()
    form.set_values((await context.read(service.get_site, site)).model_dump(exclude={"help"}))
    return render_form(request, "console/site_settings.html", form, site=site)


@router.post("/{site}/settings")
async def save_settings(request: Request, context: AdminPage, site: Name) -> Response:
    form = _build_settings_form(await parse_form(request))
    with form.capture_errors():
        site_request = SiteRequest.model_validate({"return_origins": ()} | form.parse_values())
        await context.write(service.save_site, site, site_request)
        return redirect_to(request, "/admin/sites", "The settings are saved.")
    return render_form(request, "console/site_settings.html", form, site=site)


def _build_settings_form(data: FormData | None = None) -> Form:
    controls = (
        Control(
            "time_zone",
            "Time zone",
            "Scheduled assessments are sent, and reports count days, by this clock.",
            choices={name: name.replace("_", " ") for name in list_time_zones()},
            required=True,
        ),
        Control(
            "return_origins",
            "Websites that patients may return to",
            "One to a line, like https://portal.example. A program can end a session with a link "
            "to these only.",
            is_list=True,
        ),
    )
    return Form(controls, data)


async def _render_site_list(
    request: Request, context: Context, paging: Paging, form: Form
) -> Response:
    page = await context.read(service.list_sites, paging)
    return render_form(
        request, "console/sites.html", form, page=page, default_help=service.DEFAULT_HELP
    )


def _build_help_form(data: FormData) -> Form:
    """Return a form with a text area for each interface language and each language in `data`."""
    data_tags = (name.removeprefix(_HELP_PREFIX) for name in data if name.startswith(_HELP_PREFIX))
    controls = [
        Control(_HELP_PREFIX + tag, get_native_name(tag), rows=5)
        for tag in dict.fromkeys([*BUILTIN_LANGUAGES, *data_tags])
    ]
    return Form([*controls, *_NEW_LANGUAGE_CONTROLS], data)


def _parse_translations(form: Form) -> dict[str, str]:
    """Return the help texts that are not blank, by language tag."""
    translations = {
        control.name.removeprefix(_HELP_PREFIX): form.get_text(control.name).strip()
        for control in form.get_controls(_HELP_PREFIX)
    }
    if new_text := form.get_text("text").strip():
        translations[form.validate_field("language", Language)] = new_text
    return {tag: text for tag, text in translations.items() if text}
