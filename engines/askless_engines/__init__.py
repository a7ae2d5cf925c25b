"""Adaptive screening without a server: calibrate an engine, simulate it, and step through it.

The exports are listed in `__init__.pyi` and imported on first use, so that the serving process
does not load the fitting code.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
