"""A file to be read. It is apart from the readers, which the serving process does not import."""

from pathlib import Path
from typing import NamedTuple


class SavedFile(NamedTuple):
    path: Path
    name: str  # as the user gave it
