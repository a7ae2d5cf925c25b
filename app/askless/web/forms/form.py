"""A form's controls, submitted data and validation errors."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from fastapi import Request
from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import UploadFile

from askless.core.errors import ServiceError
from askless.http.errors import InvalidRequestError, ModelT, build_validation_error, validate_model
from askless.http.problems import Problem, convert_to_problem
from askless.parameters.parsing import REQUIRED_MESSAGE, format_field_errors
from askless.web.errors import FileRequiredError
from askless.web.forms.controls import Control
from askless_engines.core.errors import InputError

JsonObject = dict[str, Any]
FormData = dict[str, list[str]]

NON_FIELD_ERROR_KEY = ""


async def parse_form(request: Request) -> FormData:
    """Return the body's text fields, with the browser's CRLF line endings converted to LF."""
    data = defaultdict(list)
    for name, value in (await request.form()).multi_items():
        if isinstance(value, str):
            data[name].append(value.replace("\r\n", "\n"))
    return dict(data)


def parse_query(request: Request) -> FormData:
    return {name: [value] for name, value in request.query_params.items()}


def validate_fields(model: type[ModelT], fields: Mapping[str, object]) -> ModelT:
    """Validate the non-empty fields of a form or a query.

    FastAPI inspects each parameter's annotation on every request, which takes far longer.
    """
    return validate_model(model, {name: value for name, value in fields.items() if value != ""})


async def get_uploaded_file(request: Request) -> UploadFile:
    file = (await request.form()).get("file")
    if not isinstance(file, UploadFile) or not file.filename:
        raise FileRequiredError("Choose the file.")
    return file


def get_first_value(data: FormData, name: str) -> str:
    return next(iter(data.get(name, ())), "")


def build_field_error(messages: Mapping[str, str]) -> InvalidRequestError:
    """Return a validation error, given a message for each invalid control's name."""
    errors = [{"field": name, "message": message} for name, message in messages.items()]
    return InvalidRequestError(" ".join(messages.values()), {"errors": errors})


class Form:
    """The state of an HTML form during one request.

    Without `data`, each control holds its default. A form whose template writes its own inputs
    needs no `controls`.
    """

    def __init__(self, controls: Iterable[Control] = (), data: FormData | None = None) -> None:
        self.controls = {control.name: control for control in controls}
        if data is None:
            data = {name: control.format_default() for name, control in self.controls.items()}
        self.data = data
        self.errors: dict[str, str] = {}  # by control name, or NON_FIELD_ERROR_KEY
        self.exception: Problem | None = None  # the source of `errors`

    @property
    def status(self) -> int:
        """The HTTP status: 422 for an invalid control, or else that of the captured error."""
        if self.exception and NON_FIELD_ERROR_KEY in self.errors:
            return self.exception.status
        return 422 if self.errors else 200

    @property
    def error_details(self) -> Mapping[str, Any]:
        return self.exception.extras if self.exception else {}

    def get_text(self, name: str) -> str:
        return get_first_value(self.data, name)

    def get_controls(self, *prefixes: str) -> list[Control]:
        return [control for name, control in self.controls.items() if name.startswith(prefixes)]

    def has_errors(self, *prefixes: str) -> bool:
        """Return whether a control whose name starts with one of `prefixes` has an error."""
        return any(f"{name}.".startswith(prefixes) for name in self.errors)

    def has_changes(self, controls: Iterable[Control]) -> bool:
        """Return whether any of `controls` differs from its default."""
        return any(
            _drop_empty(self.data.get(control.name, ())) != _drop_empty(control.format_default())
            for control in controls
        )

    def set_values(self, values: Mapping[str, Any], prefix: str = "") -> None:
        """Fill the controls from nested `values`, skipping None and keys that have no control."""
        for key, value in values.items():
            name = f"{prefix}{key}"
            if isinstance(value, dict):
                self.set_values(value, f"{name}.")
            elif name in self.controls and value is not None:
                self.data[name] = self.controls[name].format_value(value)

    def parse_values(self, controls: Iterable[Control] | None = None) -> JsonObject:
        """Return the values of `controls`, by default all, nested by their dotted names.

        An optional value that equals its control's default is omitted, so the model's applies.
        """
        values: JsonObject = {}
        messages = {}
        for control in self.controls.values() if controls is None else controls:
            try:
                value = control.parse_value(self.data.get(control.name, ()))
            except ValueError as error:
                messages[control.name] = str(error)
                continue
            if value is not None and (control.required or value != control.default):
                _set_nested_value(values, control.name, value)
        if messages:
            raise build_field_error(messages)
        return values

    def validate_field(self, name: str, string_type: Any) -> str:
        """Return a required field's text, validated as a `string_type` such as `Name`."""
        if not (text := self.get_text(name).strip()):
            raise build_field_error({name: REQUIRED_MESSAGE})
        try:
            return TypeAdapter[str](string_type).validate_python(text)
        except ValidationError as error:
            raise build_field_error({name: error.errors()[0]["msg"]}) from error

    @contextmanager
    def capture_errors(self, **control_by_code: str) -> Iterator[None]:
        """Suppress an expected error from the block, and record it in `errors`.

        `control_by_code` maps an error code to the name of the control that displays it.
        """
        try:
            yield
        except ValidationError as error:
            self._record_error(build_validation_error(error.errors()), control_by_code)
        except (ServiceError, InputError) as error:
            self._record_error(error, {FileRequiredError.code: "file"} | control_by_code)

    def _record_error(self, error: Exception, control_by_code: Mapping[str, str]) -> None:
        self.exception = problem = convert_to_problem(error)
        if problem.code != InvalidRequestError.code or "errors" not in problem.extras:
            self.errors[control_by_code.get(problem.code, NON_FIELD_ERROR_KEY)] = problem.detail
            return
        for field, message in format_field_errors(problem.extras["errors"]).items():
            name = self._find_control_name(field)
            control = self.controls.get(name)
            self.errors.setdefault(name, control.format_error(message) if control else message)

    def _find_control_name(self, field: str) -> str:
        """Return the control for the dotted path `field`, or the first under its nearest parent."""
        while field and field not in self.controls:
            if children := self.get_controls(f"{field}."):
                return children[0].name
            field = field.rpartition(".")[0]
        return field or NON_FIELD_ERROR_KEY


def _drop_empty(texts: Iterable[str]) -> list[str]:
    return [text for text in texts if text]


def _set_nested_value(values: JsonObject, dotted_name: str, value: Any) -> None:
    *parent_keys, key = dotted_name.split(".")
    for parent_key in parent_keys:
        values = values.setdefault(parent_key, {})
    values[key] = value
