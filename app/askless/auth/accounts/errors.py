"""The errors of staff accounts, their links and sign-in."""

from askless.core.errors import NotFoundError, ServiceError


class AccountNotFoundError(NotFoundError):
    """There is no such account."""

    code = "account_not_found"


class AccountDisabledError(ServiceError):
    """The account is disabled."""

    status = 409
    code = "account_disabled"


class AdministratorExistsError(ServiceError):
    """The first administrator has been set up already."""

    status = 409
    code = "administrator_exists"


class OwnAccountError(ServiceError):
    """The change would lock the caller out."""

    status = 409
    code = "own_account"


class UsernameTakenError(ServiceError):
    """Another account has the username."""

    status = 409
    code = "username_taken"


class LinkExpiredError(ServiceError):
    """The link has expired, or has been used or replaced."""

    status = 410
    code = "link_spent"


class TooManyAttemptsError(ServiceError):
    """Sign-in is locked after too many wrong passwords."""

    status = 429
    code = "too_many_attempts"


class SignInRefusedError(ServiceError):
    """A sign-in through an identity provider or an EHR failed a check."""

    status = 403
    code = "sign_in_refused"


class PasswordsOffError(ServiceError):
    """Only single sign-on is allowed."""

    status = 403
    code = "passwords_off"


class ExternalAccountError(ServiceError):
    """An identity provider or an EHR manages the account."""

    status = 409
    code = "external_account"


class SignOnOffError(ServiceError):
    """No identity provider is set up."""

    status = 404
    code = "sign_on_off"


class SignOnReadOnlyError(ServiceError):
    """The identity provider comes from the settings."""

    status = 409
    code = "sign_on_read_only"
