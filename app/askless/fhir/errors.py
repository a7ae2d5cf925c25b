"""The errors of the FHIR routes."""

from askless.core.errors import ServiceError


class InvalidResourceError(ServiceError):
    """The resource is malformed, or does not match its screener."""

    status = 400
    code = "invalid_resource"


class AnotherSessionError(ServiceError):
    """The response belongs to another screener or session."""

    status = 409
    code = "another_session"


# The codes of the `InputError`s that the importer raises, for the OpenAPI document.
QUESTIONNAIRE_CODES = {
    "cannot_be_scored": "The form has no question that can be an item, or an ambiguous one.",
    "too_many_items": "The form has too many items.",
    "file_too_large": "The form has too many formulas.",
    "invalid_instrument": "The items do not make a valid instrument.",
}
