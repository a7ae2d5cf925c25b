from unittest.mock import Mock

import numpy as np

from askless_engines.core.caching import LastRowCache


def test_cache_reuses_only_an_equal_single_row():
    function = Mock(side_effect=lambda answers: int(answers.sum()))
    cache, answers = LastRowCache(function), np.array([[1, 2]], np.int8)
    assert [cache(answers), cache(answers.copy())] == [3, 3]
    assert function.call_count == 1
    answers[0, 0] = 3
    assert [cache(answers), cache(answers.repeat(2, axis=0))] == [5, 10]
