"""The instruments included in every installation."""

from importlib.resources import files

from askless_engines.data.instrument import Instrument

BUILTIN_INSTRUMENTS = ("phq9", "gad7")


def builtin_instrument(name: str) -> Instrument:
    """Load the built-in instrument `name`, one of `BUILTIN_INSTRUMENTS`."""
    return Instrument.model_validate_json(files(__name__).joinpath(f"{name}.json").read_bytes())


def add_builtin_bands(instrument: Instrument) -> Instrument:
    """Return the current built-in instrument for release 0.1.0's, which had no `scores`.

    Any other instrument is returned unchanged.
    """
    if instrument.id not in BUILTIN_INSTRUMENTS:
        return instrument
    current = builtin_instrument(instrument.id)
    return current if instrument == current.model_copy(update={"scores": ()}) else instrument
