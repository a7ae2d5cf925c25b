"""The elements of FHIR's data types that the service reads. All others are ignored."""

from collections.abc import Iterable
from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError
from pydantic.alias_generators import to_camel

from askless.fhir.terminology import Json
from askless.http.errors import ModelT, validate_model

MAX_ELEMENTS = 1_000  # in one array

T = TypeVar("T")
# A tuple, because copying an empty list for each default doubles the time of parsing.
Array = Annotated[tuple[T, ...], Field(strict=False, max_length=MAX_ELEMENTS, fail_fast=True)]
ShortString = Annotated[str, StringConstraints(max_length=1_000)]


class Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, strict=True)


class Extension(Model):
    url: str
    value_code: str | None = None


class Element(Model):
    extension: Array[Extension] = ()

    def find_extensions(self, *urls: str) -> list[Extension]:
        return [extension for extension in self.extension if extension.url in urls]


class Coding(Element):
    system: ShortString | None = None
    code: ShortString | None = None
    display: str | None = None


class Identifier(Model):
    system: ShortString | None = None
    value: ShortString | None = None


class Reference(Model):
    reference: ShortString | None = None
    identifier: Identifier | None = None


class LabeledReference(Reference):
    display: ShortString | None = None


def parse_valid_elements(model: type[ModelT], resource: Json) -> ModelT:
    """Parse `resource` without those of its optional top-level elements that are invalid."""
    try:
        return model.model_validate(resource)
    except ValidationError as error:
        invalid_names = {each["loc"][0] for each in error.errors(include_input=False)}
    return validate_model(model, {name: resource[name] for name in resource.keys() - invalid_names})


def list_codes(system: str, codings: Iterable[Coding]) -> list[str]:
    return [each.code for each in codings if each.system == system and each.code]
