"""The errors of datasets."""

from askless.core.errors import NotFoundError, ServiceError


class DatasetNotFoundError(NotFoundError):
    """There is no such dataset."""

    code = "dataset_not_found"


class TooFewRowsError(ServiceError):
    """The dataset has too few respondents."""

    status = 422
    code = "too_few_rows"


# The codes of the `FileImportError`s that the reader raises, for the OpenAPI document.
READER_CODES = {
    "unmatched_item": "An item has no column.",
    "ambiguous_columns": "An item could be two columns, or a column two items.",
    "conflicting_evidence": "A column is named as an item, but other evidence disagrees.",
    "conflicting_answers": "A row has two different answers to one item.",
    "unknown_value": "A cell is neither an option nor a blank.",
    "possible_offset": "The numbers also fit options that are counted from 1 or from 0, or scores.",
    "mixed_coding": "Some rows count the options from 0, and others from 1.",
    "second_header": "Another table follows, in another column order.",
    "several_screeners": "An export holds answers from screeners whose instruments may differ.",
    "possible_repeated_respondents": "A column looks like an identifier of repeated respondents.",
    "long_layout": "The file has a row per answer, and lacks a column that this layout needs.",
    "ragged_rows": "A row has too few or too many cells.",
    "ambiguous_encoding": "Kept text differs between plausible encodings.",
    "ambiguous_number": "A kept column's numbers are ambiguous, or its ids were rounded.",
    "text_too_long": "A kept column's text is too long to store.",
    "unknown_column": "The mapping names a column that the file lacks.",
    "unknown_item": "The mapping names an item that the instrument lacks.",
    "unknown_sheet": "The mapping names a sheet that the file lacks.",
    "ambiguous_sheets": "Several sheets could hold the responses. Set the mapping's `sheet`.",
    "nothing_kept": "A plain table needs the mapping's `keep`.",
}
