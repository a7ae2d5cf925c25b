import numpy as np

from askless_engines.stats import splits

RESPONDENT_INDICES = np.repeat(np.arange(100), 2)
IS_CASE = RESPONDENT_INDICES < 20


def test_k_fold_is_stratified_partition():
    folds = splits.split_k_fold(IS_CASE, RESPONDENT_INDICES, 5, seed=0)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(200))
    assert [IS_CASE[fold.test].sum() for fold in folds] == [8] * 5


def test_splits_keep_respondent_rows_together():
    all_splits = [
        *splits.split_k_fold(IS_CASE, RESPONDENT_INDICES, 5, seed=0),
        *splits.split_leave_one_out(RESPONDENT_INDICES),
        splits.split_holdout(IS_CASE, RESPONDENT_INDICES, 0.3, seed=0),
    ]
    assert all(
        set(RESPONDENT_INDICES[train]).isdisjoint(RESPONDENT_INDICES[test])
        for train, test in all_splits
    )


def test_holdout_is_stratified_and_seeded():
    first, same_seed, other_seed = (
        splits.split_holdout(IS_CASE, RESPONDENT_INDICES, 0.25, seed).test for seed in (1, 1, 2)
    )
    assert (len(first), IS_CASE[first].sum()) == (50, 10)
    assert list(first) == list(same_seed) != list(other_seed)


def test_bootstrap_resamples_respondents():
    draw_counts = np.bincount(
        splits.draw_bootstrap_rows(RESPONDENT_INDICES, np.random.default_rng(0)), minlength=200
    )
    assert draw_counts.sum() == 200
    assert list(draw_counts[::2]) == list(draw_counts[1::2])


def test_sample_has_one_row_per_respondent():
    assert list(
        RESPONDENT_INDICES[splits.sample_row_per_respondent(RESPONDENT_INDICES, seed=0)]
    ) == list(range(100))
