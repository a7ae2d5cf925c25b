"""The parts of a Questionnaire that an import reads."""

from typing import Literal

from pydantic import Field

from askless.fhir.elements import Array, Model, ShortString
from askless.fhir.terminology import Json


class Expression(Model):
    name: ShortString | None = None
    language: ShortString = "text/fhirpath"
    expression: str = ""


class Extension(Model):
    url: str
    extension: "Array[Extension]" = ()
    value_boolean: bool | None = None
    value_code: str | None = None
    value_coding: Json | None = None
    value_decimal: float | None = None
    value_expression: Expression | None = None
    value_integer: int | None = None
    value_markdown: str | None = None
    value_string: str | None = None


class Element(Model):
    extension: Array[Extension] = ()

    def find_extensions(self, *urls: str) -> list[Extension]:
        return [extension for extension in self.extension if extension.url in urls]

    def find_expressions(self, url: str) -> list[Expression]:
        return [each.value_expression or Expression() for each in self.find_extensions(url)]


class Designation(Model):
    language: ShortString | None = None
    value: str | None = None


class Property(Model):
    code: ShortString | None = None
    value_decimal: float | None = None
    value_integer: int | None = None


class Coding(Element):
    """A Coding, or a concept of a ValueSet."""

    system: ShortString | None = None
    code: ShortString | None = None
    display: str | None = None
    display_element: Element | None = Field(None, alias="_display")
    designation: Array[Designation] = ()
    properties: Array[Property] = Field((), alias="property")


class AnswerOption(Element):
    value_coding: Coding | None = None
    value_integer: int | None = None
    value_string: str | None = None
    value_string_element: Element | None = Field(None, alias="_valueString")


class EnableWhen(Model):
    question: ShortString
    operator: ShortString
    answer_boolean: bool | None = None
    answer_coding: Coding | None = None
    answer_decimal: float | None = None
    answer_integer: int | None = None
    answer_string: str | None = None


class Definition(Element):
    link_id: ShortString
    type: ShortString
    text: str | None = None
    text_element: Element | None = Field(None, alias="_text")
    code: Array[Coding] = ()
    repeats: bool = False
    read_only: bool = False
    enable_when: Array[EnableWhen] = ()
    enable_behavior: Literal["all", "any"] | None = None
    modifier_extension: Array[Json] = ()
    answer_option: Array[AnswerOption] = ()
    answer_value_set: ShortString | None = None
    item: "Array[Definition]" = ()


class Include(Model):
    system: ShortString | None = None
    concept: Array[Coding] = ()


class Compose(Model):
    include: Array[Include] = ()
    exclude: Array[Json] = ()


class Expansion(Model):
    contains: Array[Coding] = ()


class ValueSet(Model):
    compose: Compose = Compose()
    expansion: Expansion = Expansion()

    @property
    def codings(self) -> list[Coding]:
        """The codings, or an empty list unless the value set enumerates all of them.

        An expansion often omits the weights that the composition has, so it inherits them.
        """
        parts = self.compose.include
        composed = [c.model_copy(update={"system": p.system}) for p in parts for c in p.concept]
        if not self.expansion.contains:
            return [] if self.compose.exclude or not all(p.concept for p in parts) else composed
        inherited = {(each.system, each.code): each.extension for each in composed}
        return [
            c.model_copy(update={"extension": c.extension + inherited.get((c.system, c.code), ())})
            for c in self.expansion.contains
        ]


class Questionnaire(Element):
    resource_type: Literal["Questionnaire"]
    id: ShortString | None = None
    name: ShortString | None = None
    language: ShortString | None = None
    title: str | None = None
    title_element: Element | None = Field(None, alias="_title")
    copyright: str | None = None
    copyright_element: Element | None = Field(None, alias="_copyright")
    modifier_extension: Array[Json] = ()
    contained: Array[Json] = ()
    item: Array[Definition] = ()
