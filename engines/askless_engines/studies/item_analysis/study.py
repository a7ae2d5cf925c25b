"""Fit an item response model, and test its assumptions item by item."""

import numpy as np
from scipy.special import chdtrc
from scipy.stats import false_discovery_control

from askless_engines.core.arrays import Answers
from askless_engines.core.progress import Progress, ignore_progress, scale_progress
from askless_engines.data.responses import Responses
from askless_engines.latent.item_response import ItemResponseModel
from askless_engines.latent.item_response_fitting import create_em
from askless_engines.report import Report
from askless_engines.studies.item_analysis.dif import FALSE_DISCOVERY_RATE, analyze_dif
from askless_engines.studies.item_analysis.item_fit import iter_fit_statistics
from askless_engines.studies.item_analysis.local_dependence import analyze_local_dependence
from askless_engines.studies.item_analysis.options import ItemAnalysisOptions
from askless_engines.studies.item_analysis.report import build_report
from askless_engines.studies.item_analysis.results import ItemAnalysisResult, ItemFit
from askless_engines.studies.item_analysis.sample import MIN_RESPONDENTS, build_sample
from askless_engines.studies.requirements import check_cell_count, require_items


def run(
    responses: Responses, options: ItemAnalysisOptions, progress: Progress = ignore_progress
) -> Report:
    """Test item fit and local dependence, and DIF if `options` has a `group`."""
    require_items(responses)
    check_cell_count(*responses.answers.shape)
    sample = build_sample(responses, options)
    answers = sample.responses.answers
    em = create_em(options.model, sample.responses)
    model = em.fit_model(None, scale_progress(progress, 0, 0.15))
    progress(0.15)
    complete_answers = answers[(answers >= 0).all(axis=1)]
    fit_end = 0.7 if options.group else 0.95
    item_fit = _test_item_fit(
        model, complete_answers, sample.item_ids, scale_progress(progress, 0.15, fit_end)
    )
    dependence = analyze_local_dependence(model, answers, sample.item_ids)
    dif = analyze_dif(model, sample, scale_progress(progress, fit_end, 1)) if options.group else []
    group_sizes = np.bincount(sample.group_indices + 1)[1:].tolist()
    result = ItemAnalysisResult(
        model=options.model,
        respondents=len(answers),
        complete_respondents=len(complete_answers),
        rows_left_out=len(responses) - len(answers),
        constant_items=sample.constant_items,
        item_fit=item_fit,
        mean_q3=dependence.mean_q3,
        local_dependence=dependence.pairs,
        groups=dict(zip(sample.group_names, group_sizes, strict=True)),
        small_groups=sample.small_groups,
        dif=dif,
    )
    progress(1)
    return build_report(result, dependence.matrix, options.group)


def _test_item_fit(
    model: ItemResponseModel, answers: Answers, item_ids: tuple[str, ...], progress: Progress
) -> list[ItemFit]:
    """Return each item's parameters, with its S-X2 test if the complete `answers` allow one."""
    results = [
        ItemFit(item=item_id, a=item.a, b=list(item.b), warning=item.flag)
        for item_id, item in zip(item_ids, model.items, strict=True)
    ]
    if len(answers) < MIN_RESPONDENTS:
        return results
    statistics = {}
    for index, statistic in enumerate(iter_fit_statistics(model, answers)):
        if statistic.degrees_of_freedom > 0:
            statistics[index] = statistic
        progress((index + 1) / len(results))
    p_values = [float(chdtrc(degrees, chi_square)) for chi_square, degrees in statistics.values()]
    adjusted_p_values = false_discovery_control(p_values).tolist()
    for index, p_value, adjusted in zip(statistics, p_values, adjusted_p_values, strict=True):
        chi_square, degrees = statistics[index]
        test = {
            "s_x2": chi_square,
            "degrees_of_freedom": degrees,
            "p_value": p_value,
            "adjusted_p_value": adjusted,
            "rmsea": (max(chi_square / degrees - 1, 0) / (len(answers) - 1)) ** 0.5,
            "flagged": adjusted < FALSE_DISCOVERY_RATE,
        }
        results[index] = results[index].model_copy(update=test)
    return results
