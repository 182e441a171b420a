import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sidemark.training.calibration import lowest_threshold

trials = st.lists(st.tuples(st.floats(0, 0.875, width=32), st.booleans()), min_size=1, max_size=60)


@given(trials)
def test_no_error_clears_a_threshold_that_allows_none(pairs):
    confidences, right = map(np.array, zip(*pairs, strict=True))
    threshold = lowest_threshold(confidences, right, 0)
    assert right[confidences >= threshold].all()
    assert threshold <= confidences[~right].max(initial=0) + 2e-4


def test_an_allowed_share_of_errors_lowers_the_threshold():
    confidences = np.linspace(0.99, 0.5, 50)
    right = ~np.isin(np.arange(50), [20, 45, 46, 47])
    assert confidences[20] < lowest_threshold(confidences, right, 0) < confidences[19]
    assert confidences[46] < lowest_threshold(confidences, right, 0.05) < confidences[45]
