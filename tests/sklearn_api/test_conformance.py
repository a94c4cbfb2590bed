"""scikit-learn's own checks of an estimator."""

import pytest

pytest.importorskip("sklearn")

from sklearn.utils.estimator_checks import parametrize_with_checks

import rushlight as rl
from rushlight.sklearn import MLPClassifier, MLPRegressor, NetClassifier

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

REASON = "in mini-batches, a weight of 2 is not the same as a repeated row"
EXPECTED_FAILURES = {
    f"check_sample_weight_equivalence_on_{kind}_data": REASON for kind in ("dense", "sparse")
}


def small_network(inputs, classes):
    return rl.models.mlp([inputs, 16, classes])


@parametrize_with_checks(
    [MLPClassifier(), MLPRegressor(), NetClassifier(small_network, learning_rate_init=0.02, max_iter=50)],
    expected_failed_checks=lambda estimator: EXPECTED_FAILURES,
)
def test_estimator(estimator, check):
    check(estimator)
