"""Search of the stored datasets for a person's reference."""

from collections import Counter

from sqlalchemy import select

from askless.database.transaction import Transaction
from askless.datasets.reading.respondents import is_identifier_name
from askless.datasets.service import IS_AVAILABLE
from askless.datasets.tables import dataset_blocks, datasets
from askless.tabular.text import cell_to_text, normalize_respondent


def count_matching_rows(tx: Transaction, reference: str) -> Counter[tuple[str, str | None]]:
    """Count the rows that hold `reference`, by dataset id and kept column (None: respondent).

    A numeric column is searched only if it is named like an identifier: 17 may be an age.
    """
    key = normalize_respondent(reference)
    query = select(
        *dataset_blocks.c["dataset_id", "respondents", "columns"], datasets.c.text_columns
    ).join_from(dataset_blocks, datasets)
    counts: Counter[tuple[str, str | None]] = Counter()
    for block in tx.execute(query.where(IS_AVAILABLE).execution_options(yield_per=1)):
        for name, cells in {None: block.respondents or (), **block.columns}.items():
            if name is None or name in block.text_columns or is_identifier_name(name):
                for cell, count in Counter(cells).items():
                    if normalize_respondent(cell_to_text(cell)) == key:
                        counts[block.dataset_id, name] += count
    return counts
