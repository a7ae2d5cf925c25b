"""The errors that only the pages raise."""

from askless.core.errors import ServiceError


class LinkClosedError(ServiceError):
    """The patient's link is unknown, expired or retired."""

    status = 401
    code = "link_closed"


class LinkNeededError(ServiceError):
    """The browser has no cookie from the patient's link."""

    status = 401
    code = "link_needed"


class SignedOutError(ServiceError):
    """The browser has no valid sign-in."""

    status = 401
    code = "signed_out"


class StaleFormError(ServiceError):
    """The form's CSRF token is missing or wrong."""

    status = 403
    code = "stale_form"


class WrongPasswordError(ServiceError):
    """The username or password is wrong."""

    status = 403
    code = "wrong_password"


class InstrumentRequiredError(ServiceError):
    """The dataset has no instrument."""

    status = 422
    code = "instrument_required"


class FileRequiredError(ServiceError):
    """The form has no file."""

    status = 422
    code = "no_file"


class NoteRequiredError(ServiceError):
    """The form has no note."""

    status = 422
    code = "note_needed"
