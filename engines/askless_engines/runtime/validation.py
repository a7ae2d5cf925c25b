"""The validation of a calibration request that needs no response data."""

from pydantic import ValidationError

from askless_engines.config.request import AUTO_ENGINE, CalibrationRequest, Target
from askless_engines.contract import Json
from askless_engines.core.errors import InputError
from askless_engines.data.instrument import Instrument
from askless_engines.data.projection import ScoreProjection
from askless_engines.frozen import Frozen
from askless_engines.registry import AUTO_CANDIDATES, engine_names, get_capabilities, get_engine
from askless_engines.runtime.estimate_target import ScaleQuotas
from askless_engines.runtime.state import find_required_items
from askless_engines.runtime.targets import get_runtime_strategy

# pydantic lists all errors or none, at over 1 KB each, and a malformed file can cause millions.
_MAX_LISTED_ERRORS = 10_000


def validate_request(request: CalibrationRequest, instrument: Instrument) -> CalibrationRequest:
    """Return `request` with its defaults filled in, or raise `InputError` if it is invalid."""
    if request.engine == AUTO_ENGINE:
        first_candidate = list_auto_requests(request, instrument)[0]
        return first_candidate.model_copy(update={"engine": AUTO_ENGINE, "options": {}})
    if not instrument.items:
        raise InputError(
            "instrument_required",
            "A calibration needs items. Upload the dataset again with its `instrument`.",
        )
    strategy = get_runtime_strategy(request.target)
    strategy.validate_engine(request.engine)
    options = parse_engine_options(request).model_dump(mode="json")
    request = request.replace_targets(_resolve_targets(request, instrument))
    build_model_from_options(request, instrument)
    always_ask = _resolve_always_ask(request, instrument)
    stopping = strategy.resolve_stopping(request.stopping)
    _validate_scale_quotas(request, instrument)
    if stopping.is_extrapolated and stopping.max_miss_rate is None:
        raise InputError(
            "unsupported_stopping",
            "An extrapolated `bound_method` is for the error bounds of cutoffs. Leave it out.",
        )
    return request.model_copy(
        update={"options": options, "always_ask": always_ask, "stopping": stopping}
    )


def list_auto_requests(
    request: CalibrationRequest, instrument: Instrument
) -> list[CalibrationRequest]:
    """Return the validated request of each candidate of `auto` that supports it, at least one."""
    if request.options:
        raise InputError(
            "invalid_options",
            f"Engine {AUTO_ENGINE} takes no `options`. Name the `engine` that they are for.",
        )
    requests, errors = [], []
    for name in AUTO_CANDIDATES:
        try:
            requests.append(
                validate_request(request.model_copy(update={"engine": name}), instrument)
            )
        except InputError as error:
            errors.append(error)
    if not requests:
        # An engine that supports the target fails on what is really wrong with the request.
        raise min(errors, key=lambda error: error.code == "unsupported_target")
    return requests


def resolve_target(target: Target, instrument: Instrument) -> Target:
    """Return `target` with its score's direction, or raise `InputError` if it does not apply."""
    score = instrument.get_score(target.score)
    if score.direction == "low":
        cutoffs = tuple(sorted(target.cutoffs, reverse=True))
        target = target.model_copy(update={"direction": "low", "cutoffs": cutoffs})
    elif target.direction or list(target.cutoffs) != sorted(target.cutoffs):
        raise InputError(
            "invalid_target",
            f"High is worse on score {score.id}, so `cutoffs` must be strictly increasing, and "
            "without a `direction`.",
        )
    get_runtime_strategy(target).validate_instrument(instrument)
    return target


def parse_engine_options(request: CalibrationRequest) -> Frozen:
    """Parse `request.options` with the engine's options model."""
    options_class = get_engine(request.engine).options
    try:
        return options_class.model_validate(request.options)
    except ValidationError as error:
        option_names = ", ".join(options_class.model_fields) or "none"
        raise InputError(
            "invalid_options",
            f"Engine {request.engine} (options: {option_names}) rejects {format_error(error)}.",
        ) from error


def build_model_from_options(request: CalibrationRequest, instrument: Instrument) -> Json | None:
    """Return the stored model if `request.options` determine it without data, and else None."""
    build_model = get_capabilities(request.engine).build_model
    if build_model is None:
        return None
    projection = ScoreProjection(instrument, request.target.score)
    return build_model(parse_engine_options(request), projection)


def format_error(error: ValueError) -> str:
    """Format `error` as a clause. Of a pydantic error, only the first field is reported."""
    if not isinstance(error, ValidationError):
        return str(error).rstrip(".")
    if error.error_count() > _MAX_LISTED_ERRORS:
        return f"{error.error_count():,} missing or invalid fields"
    detail = error.errors()[0]
    path = ".".join(map(str, detail["loc"]))
    return f"`{path}`: {detail['msg']}" if path else detail["msg"]


def _resolve_targets(request: CalibrationRequest, instrument: Instrument) -> list[Target]:
    targets = [resolve_target(target, instrument) for target in request.all_targets]
    if len(targets) == 1:
        return targets
    if not get_capabilities(request.engine).shares_model:
        engines = [name for name in engine_names() if get_capabilities(name).shares_model]
        raise InputError(
            "unsupported_target",
            f"Engine {request.engine} takes one target. For several, use {' or '.join(engines)}.",
        )
    score_ids = [instrument.get_score(target.score).id for target in targets]
    if len(set(score_ids)) < len(score_ids):
        raise InputError(
            "invalid_target",
            f"Each of `targets` needs its own `score`, got {', '.join(score_ids)}. Put all the "
            "cutoffs of one score in one target.",
        )
    return [
        target.model_copy(update={"score": score_id})
        for target, score_id in zip(targets, score_ids, strict=True)
    ]


def _resolve_always_ask(request: CalibrationRequest, instrument: Instrument) -> tuple[str, ...]:
    """Return the always-ask item ids in instrument order, if the length limits allow them all."""
    item_ids = request.get_always_ask(instrument)
    indices = sorted({instrument.get_item_index(item_id) for item_id in item_ids})
    required_count = int(find_required_items(instrument, request).sum())
    limits = {"max_items": request.stopping.max_items, "mean_items": request.stopping.mean_items}
    for name, limit in limits.items():
        if limit is not None and limit < required_count:
            raise InputError(
                "too_few_items",
                f"`{name}` is {limit:g}, but {required_count} items are always asked. Raise it.",
            )
    return tuple(instrument.items[index].id for index in indices)


def _validate_scale_quotas(request: CalibrationRequest, instrument: Instrument) -> None:
    minimum, max_items = request.stopping.min_items_per_scale, request.stopping.max_items
    if minimum is None:
        return
    quotas = ScaleQuotas(instrument, request)
    if not quotas:
        raise InputError(
            "unsupported_stopping",
            f"`min_items_per_scale` is {minimum}, but no item of the score has a `scale`.",
        )
    if max_items is not None and max_items < (reserved_count := quotas.count_reserved_items()):
        raise InputError(
            "too_few_items",
            f"`max_items` is {max_items}, but `min_items_per_scale` {minimum} and the always-ask "
            f"items take {reserved_count}. Raise it.",
        )
