"""Read the fields of one form from a REDCap data dictionary or instrument zip."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from askless.instruments.importing.building import load_columns
from askless.instruments.importing.response_scales import find_response_scale
from askless.tabular.codes import is_no_answer
from askless.tabular.errors import FileImportError
from askless.tabular.files import open_tables
from askless.tabular.formatting import quote_list, quote_text, truncate_text
from askless.tabular.table import MAX_TITLE_LENGTH
from askless.tabular.text import normalize_key, strip_markup

# The columns of `Field`, with their names in a downloaded file and in REDCap's API.
_REQUIRED_COLUMN_KEYS = (
    {"variablefieldname", "fieldname"},
    {"formname"},
    {"sectionheader"},
    {"fieldtype"},
    {"fieldlabel"},
    {"choicescalculationsorsliderlabels", "selectchoicesorcalculations"},
    {"branchinglogicshowfieldonlyif", "branchinglogic"},
)
_COLUMN_KEYS = (*_REQUIRED_COLUMN_KEYS, {"fieldannotation"})
_ZIP_MEMBER = "instrument.csv"
_FIXED_CHOICES = {"yesno": "1, Yes | 0, No", "truefalse": "1, True | 0, False"}
_INTEGER = re.compile(r"-?[0-9]{1,9}")
# The other variants, such as @HIDDEN-PDF, leave the field on the patient's survey.
_HIDDEN_TAG = re.compile(r"@HIDDEN(?:-SURVEY)?(?![\w-])")
_HIDDEN_CHOICES_TAG = re.compile(r"""@HIDECHOICE\s*=\s*['"]([^'"]*)""")
_CALCTEXT_TAG = re.compile(r"@CALCTEXT\s*(?=\()")
_PARENTHESIS_OR_STRING = re.compile(r"""[()]|'[^']*'|"[^"]*\"""")


@dataclass(frozen=True)
class Field:
    name: str
    form: str
    section: str
    field_type: str
    label: str
    definition: str
    branching_logic: str
    annotation: str = ""

    @property
    def is_hidden(self) -> bool:
        return _HIDDEN_TAG.search(self.annotation) is not None

    @property
    def is_question(self) -> bool:
        """Whether a patient chooses one of at least two real answers."""
        return not self.is_hidden and sum(not is_no_answer(each) for _, each in self.choices) > 1

    @cached_property
    def choices(self) -> list[tuple[str, str]]:
        """The (code, label) pairs that the form offers."""
        choice_list = self.definition if self.field_type in ("radio", "dropdown") else ""
        parts = (
            choice.partition(",")
            for choice in _FIXED_CHOICES.get(self.field_type, choice_list).split("|")
        )
        hidden_codes = ",".join(_HIDDEN_CHOICES_TAG.findall(self.annotation)).split(",")
        excluded = {"", *map(str.strip, hidden_codes)}
        choices = [(code.strip(), clean_text(label) or code.strip()) for code, _, label in parts]
        return [(code, label) for code, label in choices if code not in excluded]

    @cached_property
    def ordered_values(self) -> list[int] | None:
        """The integer codes, else the labels' indices in a known response scale, else None."""
        answers = [(code, label) for code, label in self.choices if not is_no_answer(label)]
        if all(_INTEGER.fullmatch(code) for code, _ in answers):
            known = {code: int(code) for code, _ in self.choices if _INTEGER.fullmatch(code)}
        elif scale := find_response_scale([label for _, label in answers]):
            keys = list(map(normalize_key, scale))
            known = {code: keys.index(normalize_key(label)) for code, label in answers}
        else:
            return None
        start = max(known.values(), default=0) + 1
        return [known.get(code, start + index) for index, (code, _) in enumerate(self.choices)]

    @property
    def values(self) -> list[int]:
        """The value of each choice."""
        return self.ordered_values or list(range(len(self.choices)))

    @cached_property
    def formula(self) -> str | None:
        """The calculation of a calculated field, or the argument of @CALCTEXT."""
        if self.field_type == "calc":
            return self.definition
        if not (tag := _CALCTEXT_TAG.search(self.annotation)):
            return None
        text, depth = self.annotation[tag.end() :], 0
        for token in _PARENTHESIS_OR_STRING.finditer(text):
            depth += {"(": 1, ")": -1}.get(token[0], 0)
            if depth == 0:
                return text[1 : token.start()]
        return text


def read_form_fields(path: Path, filename: str, form: str | None) -> list[Field]:
    """Return the fields of `form`, which may be None if the dictionary has only one."""
    fields = _read_dictionary(path, filename)
    forms = list(dict.fromkeys(field.form for field in fields if field.form))
    matches = [name for name in forms if name == form] or [
        name for name in forms if not form or normalize_key(name) == normalize_key(form)
    ]
    if len(matches) != 1:
        cause = f"The dictionary has no form {quote_text(form)}." if form else "Name the `form`."
        detail = f"{cause} Its forms: {quote_list(forms)}."
        raise FileImportError("unknown_form", detail, {"forms": forms})
    return [field for field in fields if field.form == matches[0]]


def clean_text(rich_text: str) -> str:
    return truncate_text(strip_markup(rich_text), MAX_TITLE_LENGTH)


def _read_dictionary(path: Path, filename: str) -> list[Field]:
    for table in open_tables(path, filename, _count_required_columns, zip_member=_ZIP_MEMBER):
        if _count_required_columns(table.names) == len(_REQUIRED_COLUMN_KEYS):
            columns = load_columns(table, _find_column_indices(table.names))
            texts = ([cells.texts[code] for code in cells.codes] for cells in columns)
            return [Field(*row) for row in zip(*texts, strict=True)]
    raise FileImportError(
        "not_a_dictionary",
        "The file lacks the columns of a REDCap data dictionary, such as Form Name and Field Type. "
        "Download it from the project's Data Dictionary page.",
    )


def _count_required_columns(names: Iterable[str]) -> int:
    keys = set(map(normalize_key, names))
    return sum(not keys.isdisjoint(column) for column in _REQUIRED_COLUMN_KEYS)


def _find_column_indices(names: Sequence[str]) -> list[int]:
    keys = list(map(normalize_key, names))
    return [
        next(index for index, key in enumerate(keys) if key in column)
        for column in _COLUMN_KEYS
        if not column.isdisjoint(keys)
    ]
