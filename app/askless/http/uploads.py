"""Temporary copies of uploaded files, for another process to read."""

import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from anyio import to_thread
from starlette.datastructures import UploadFile

from askless.datasets.storage import UPLOAD_PREFIX
from askless.tabular.limits import MAX_FILE_BYTES
from askless.tabular.saved_file import SavedFile

MAX_UPLOAD_BYTES = MAX_FILE_BYTES + 2**20


@asynccontextmanager
async def save_upload(upload: UploadFile) -> AsyncIterator[SavedFile]:
    """Copy `upload` to a temporary file that is deleted when the block ends."""
    name = "".join(filter(str.isprintable, upload.filename or ""))[-200:] or "upload"
    with TemporaryDirectory(prefix=UPLOAD_PREFIX) as directory:
        path = Path(directory) / "upload"
        with path.open("wb") as copy:
            await to_thread.run_sync(shutil.copyfileobj, upload.file, copy, 2**20)
        yield SavedFile(path, name)
