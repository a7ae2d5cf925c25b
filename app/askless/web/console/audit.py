"""The page that searches the audit log."""

from fastapi import Request, Response

from askless.audit.schemas import AuditFilter
from askless.audit.service import search_audit_log
from askless.auth.accounts.service import list_all_accounts
from askless.auth.keys import list_keys
from askless.auth.schemas import KeyView
from askless.core.caller import COMMAND_LINE, SYSTEM
from askless.database.paging import Paging
from askless.database.transaction import Transaction
from askless.web.forms.choices import iter_all_items
from askless.web.forms.controls import PERIOD_CONTROLS, Choices, Control
from askless.web.forms.form import Form, parse_query
from askless.web.rendering import render_form
from askless.web.routing import AdminPage, create_page_router

router = create_page_router("/audit")

# A prefix such as `session` matches every action that starts with it.
_ACTION_LABELS = {
    "session": "Anything about a session",
    "session.start": "Started a session",
    "session.hand_over": "Handed a session over",
    "session.read": "Read a session",
    "session.list": "Saw a session in a list",
    "session.withdraw": "Withdrew an answer",
    "session.review": "Reviewed a session",
    "session.see_deterioration": "Marked a deterioration as seen",
    "session.report": "Read an outcomes report",
    "session.void": "Voided a session",
    "session.write_back": "Wrote a session to an EHR",
    "session.discard_write": "Discarded a write to an EHR",
    "session.export": "Exported sessions",
    "session.erase": "Erased a session",
    "schedule": "Anything about a schedule",
    "schedule.create": "Enrolled a subject",
    "schedule.read": "Read a schedule",
    "schedule.pause": "Paused a schedule",
    "schedule.resume": "Resumed a schedule",
    "schedule.end": "Ended a schedule",
    "schedule.see_missed": "Marked a missed assessment as seen",
    "schedule.stop_email": "Stopped a schedule's e-mails",
    "schedule.erase": "Erased a schedule",
    "subject.erase": "Erased a subject",
    "alert.acknowledge": "Acknowledged an alert",
    "screener.publish": "Published a screener",
    "screener.retire": "Retired a screener",
    "screener.change": "Changed a screener's full-form share",
    "instrument.create": "Added an instrument",
    "instrument.translate": "Uploaded a translation",
    "instrument.withdraw_translation": "Withdrew a translation",
    "instrument.archive": "Archived an instrument",
    "instrument.restore": "Restored an instrument",
    "dataset.create": "Added a dataset",
    "dataset.erase": "Erased a dataset",
    "dataset.erase_rows": "Erased rows of a dataset",
    "calibration.create": "Added a calibration",
    "calibration.rename": "Renamed a calibration",
    "calibration.cancel": "Cancelled a calibration",
    "calibration.cancel_publication": "Cancelled a waiting publication",
    "calibration.export": "Exported a calibration",
    "study.create": "Started a study",
    "study.cancel": "Cancelled a study",
    "study.publish": "Published a recommendation",
    "account": "Anything about an account",
    "account.sign_in": "Signed in",
    "account.wrong_password": "Gave a wrong password",
    "account.refuse_sign_in": "Was refused at single sign-on or launch",
    "account.set_password": "Set a password",
    "account.issue_link": "Issued a password link",
    "account.create": "Added an account",
    "account.change": "Changed an account",
    "account.disable": "Disabled an account",
    "account.enable": "Enabled an account",
    "sign_on.save": "Saved single sign-on",
    "sign_on.remove": "Turned single sign-on off",
    "sign_on.recover": "Allowed passwords for an hour",
    "key.create": "Created a key",
    "key.revoke": "Revoked a key",
    "site.save": "Saved a site",
    "site.rename": "Renamed a site",
    "site.set_on_call": "Set on-call addresses",
    "site.test_on_call": "Tested on-call addresses",
    "webhook.set": "Set a webhook",
    "webhook.test": "Tested a webhook",
    "webhook.remove": "Removed a webhook",
    "ehr.launch": "Opened Askless from a chart",
    "ehr.create": "Added an EHR",
    "ehr.change": "Changed an EHR",
    "ehr.remove": "Removed an EHR",
    "ehr.replace_keys": "Replaced the signing keys",
    "store.back_up": "Made a backup",
    "store.restore": "Restored a backup",
}


@router.get("")
async def show_audit_log(request: Request, context: AdminPage) -> Response:
    controls = [
        Control("actor", "Who", choices=await context.read(_list_actor_choices)),
        Control("action", "Action", choices=_ACTION_LABELS),
        Control(
            "resource",
            "Record id",
            "Of any record. A session's also finds the exports that held it.",
        ),
        *PERIOD_CONTROLS,
        Control("cursor", "Cursor"),
    ]
    form, page = Form(controls, parse_query(request)), None
    with form.capture_errors():
        page = await context.read(search_audit_log, AuditFilter(**form.parse_values()))
    return render_form(request, "console/audit.html", form, page=page)


def _list_actor_choices(tx: Transaction) -> Choices:
    keys = sorted(iter_all_items(tx, list_keys, Paging()), key=lambda key: key.name)
    return {
        **{account.id: f"{account.name} ({account.username})" for account in list_all_accounts(tx)},
        **{key.id: _format_key(key) for key in keys},
        **{caller.id: caller.name for caller in (SYSTEM, COMMAND_LINE)},
    }


def _format_key(key: KeyView) -> str:
    return f"Key: {key.name} ({key.prefix}…)" if key.prefix else f"Key: {key.name}"
