"""The fork server imports this module, to do once what each child process would repeat."""

import gc

from askless_engines.drawing import preload_renderer
from tests.fork_server import import_all_modules

import_all_modules()
preload_renderer()
gc.freeze()  # a collection in a child would otherwise copy every page that holds an object
