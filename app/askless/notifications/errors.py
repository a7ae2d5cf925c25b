"""The errors of webhooks and e-mail."""

from askless.core.errors import NotFoundError, ServiceError


class WebhookNotFoundError(NotFoundError):
    """The site has no webhook."""

    code = "webhook_not_found"


class InvalidUrlError(ServiceError):
    """The URL's host is not a valid hostname."""

    status = 422
    code = "invalid_url"


class PasswordRequiredError(ServiceError):
    """The URL's password is masked, and none is stored for it."""

    status = 422
    code = "password_required"


class PrivateAddressError(ServiceError):
    """The URL is not a public https address."""

    status = 422
    code = "private_address"


class MailNotConfiguredError(ServiceError):
    """No mail server is set."""

    status = 409
    code = "mail_not_configured"


class NoOnCallAddressError(ServiceError):
    """The site has no on-call address."""

    status = 409
    code = "no_on_call_address"
