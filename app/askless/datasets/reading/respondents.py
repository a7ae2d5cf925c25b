"""Detection of an unmapped column that identifies people with several rows."""

import re
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from askless.datasets.reading.mapping import MappingError
from askless.datasets.reading.matching import ColumnMatches
from askless.tabular.codes import is_blank
from askless.tabular.errors import FileProblem
from askless.tabular.formatting import quote_text
from askless.tabular.table import ColumnHeader, TableBody, encode_cells
from askless.tabular.text import normalize_respondent, parse_number
from askless_engines.data.duplicates import compute_intraclass_correlation
from askless_engines.data.responses import Responses

_IDENTIFIER = re.compile(
    r"(\b(record|subj|particip|pa[tcz]ient|person|respondent|client|student|user|mrn|seqn|e ?mail"
    r"|^((first|last|full|family) |sur)?name)\w*|id)( (id|no|nr|number|code|name|address))?$"
)
_OTHER_VARIABLE = re.compile(
    r"\b(site|clinic|cent(er|re)|hospital(?! n)|practice|ward|school|class|country|region|city|zip"
    r"|post|facility|location|org|dep(t|artment)|team|unit|household|family(?! n)|collector|group"
    r"|provider|doctor|physician|gp\b|nurse|staff|(psycho)?therapist|psych\w+ist|counsel|by$"
    r"|interviewer|assessor|rater|age(?!nt)|dob|birth|date|time|day|week|month|year|wave|visit"
    r"|event|instance|total|sum|score|severity|diagnos)"
    r"(?!.*\b(subj|particip|patient|person|respondent|client))"
)
_DATE_OR_FRACTION = re.compile(
    r"\d+[.,]\d*[1-9]\d*|\d{1,4}([-/.])(\d\d?|\D{3})\1(19|20)?\d\d?(\D.*)?|\d\d?:\d\d.*"
)
_MAX_CANDIDATES = 10
# The fewest people and the lowest intraclass correlation, by whether the name is an identifier's.
_THRESHOLDS = {True: (3, 0.15), False: (20, 0.3)}


def is_identifier_name(name: str) -> bool:
    words = _split_words(name)
    return bool(_IDENTIFIER.search(words)) and not _OTHER_VARIABLE.search(words)


def find_candidates(matches: ColumnMatches) -> list[int]:
    """Return the other columns whose name or sample could be a person's identifier."""
    if matches.mapping.respondent or matches.mapping.independent_rows or not matches.items:
        return []
    indices = sorted(set(range(len(matches.headers))) - matches.item_indices)
    named = [index for index in indices if is_identifier_name(matches.names[index])]
    others = [index for index in indices if _has_identifier_values(matches.headers[index])]
    return list(dict.fromkeys([*named, *others]))[:_MAX_CANDIDATES]


def check_repeats(responses: Responses, body: TableBody, matches: ColumnMatches) -> Iterator[str]:
    """Raise `MappingError` if rows that share an identifier are alike, or else yield a warning."""
    for index in find_candidates(matches) if responses.respondents is None else ():
        cells, name, mapping = body.columns[index], matches.names[index], matches.mapping
        if len(cells.texts) == len(responses):
            continue
        rows, is_named = ~cells.map_texts(is_blank), is_identifier_name(name)
        groups = cells.map_texts(normalize_respondent, object)[rows]
        group_count, (min_count, min_correlation) = len(set(groups)), _THRESHOLDS[is_named]
        if not min_count <= group_count < len(groups):
            continue
        scores = np.nanmean(responses.scoring.get_item_scores(responses.answers[rows]), axis=1)
        correlation = compute_intraclass_correlation(scores, encode_cells(groups.tolist()).codes)
        # A measurement, such as an age or a total, predicts the score by its value.
        covariance = np.cov(np.nan_to_num(cells.map_texts(parse_number, float)[rows]), scores)
        is_linear = covariance[0, 1] ** 2 > correlation / 2 * covariance.diagonal().prod()
        counts = f"{group_count:,} values in {len(groups):,} tested rows"
        found = f"Column {quote_text(name)} has {counts}"
        if correlation >= min_correlation and (is_named or not (is_linear or correlation > 0.99)):
            message = (
                f"{found}, and rows that share one are alike. If they are one person's, name the "
                "column in `respondent`. If no person has two rows, set `independent_rows`."
            )
            problem = FileProblem("possible_repeated_respondents", message, name)
            confirmation = mapping.replace_fields(independent_rows=True)
            raise MappingError([problem], mapping.replace_fields(respondent=name), confirmation)
        if is_named:
            yield f"{found}. If it identifies people, name it in `respondent`."


def _split_words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).casefold().strip()


def _has_identifier_values(header: ColumnHeader) -> bool:
    """Return whether the sample has many short codes, or codes that come in runs."""
    sample = [text for text in header.sample if not is_blank(text)]
    values, run_count = set(sample), len(list(groupby(sample)))
    is_code = not any(len(text) > 80 or _DATE_OR_FRACTION.fullmatch(text) for text in values)
    is_varied = len(values) > 12 or 1 < len(values) == run_count
    return is_code and is_varied and not _OTHER_VARIABLE.search(_split_words(header.name))
