"""The estimators in use, and against scikit-learn's own."""

import copy
import pickle

import numpy as np
import pytest

pytest.importorskip("sklearn")

import pandas as pd
from scipy import sparse
from sklearn import neural_network
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

import rushlight as rl
from rushlight import nn
from rushlight.sklearn import MLPClassifier, MLPRegressor, NetClassifier

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).standard_normal((120, 5))
NAMES = np.array(["ash", "birch", "=cedar"])
TARGETS = {
    "binary": (MLPClassifier, X[:, 0] > 0, {}),
    "multiclass": (MLPClassifier, NAMES[X[:, :3].argmax(1)], {}),
    "multilabel": (MLPClassifier, (X[:, :3] > 0).astype(int), {}),
    "regression": (MLPRegressor, X[:, 0] * X[:, 1], {}),
    "three targets": (MLPRegressor, X[:, :3] ** 2, {}),
    "counts": (MLPRegressor, np.round(X[:, :2] ** 2), {"loss": "poisson"}),
}
LABELS = TARGETS["multiclass"][1]


@pytest.mark.parametrize("task", TARGETS)
@pytest.mark.parametrize(
    "settings",
    [
        {"activation": "tanh", "epsilon": 1e-12},
        {"solver": "sgd", "activation": "logistic"},
        {"solver": "sgd", "momentum": 0, "learning_rate": "invscaling", "power_t": 0.1},
    ],
)
def test_full_batches_follow_scikit_learn_from_the_same_start(task, settings):
    kind, y, options = TARGETS[task]
    settings = {
        "alpha": 3,
        "learning_rate_init": 0.02,
        "warm_start": True,
        "random_state": 0,
        **settings,
        **options,
    }
    weights = np.linspace(0.5, 1.5, len(X))
    ours, theirs = (
        make(hidden_layer_sizes=(7, 6), max_iter=1, **settings).fit(X, y)
        for make in (kind, getattr(neural_network, kind.__name__))
    )
    for own, other in zip(ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_, strict=True):
        own[...] = other
    for estimator in (ours, theirs):
        estimator.set_params(max_iter=8).fit(X, y, sample_weight=weights)
    for own, other in zip(ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_, strict=True):
        np.testing.assert_allclose(own, other, atol=2e-5)
    method = "predict_proba" if kind is MLPClassifier else "predict"
    np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-4)
    for name in ("n_iter_", "t_", "n_layers_", "n_outputs_", "out_activation_"):
        assert getattr(ours, name) == getattr(theirs, name)
    for estimator in (ours, theirs):  # the penalty is not in our loss
        estimator.set_params(max_iter=1, alpha=0).fit(X, y)
    assert ours.loss_ == pytest.approx(theirs.loss_, rel=1e-4)


def test_data_frames_string_labels_and_a_parallel_search():
    table = pd.DataFrame(X, columns=list("abcde"))
    network = MLPClassifier(
        dropout=0.1, batch_norm=True, learning_rate_init=0.02, max_iter=40, random_state=0
    )
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), network)
    search = GridSearchCV(
        pipeline, {"mlpclassifier__alpha": [1e-4, 1e3]}, cv=2, n_jobs=2, error_score="raise"
    )
    search.fit(table, pd.Series(LABELS, dtype="category"))
    assert search.best_params_ == {"mlpclassifier__alpha": 1e-4}
    assert search.best_score_ > 0.8
    assert search.best_estimator_[-1].feature_names_in_.tolist() == list("abcde")
    assert set(search.predict(table)) == set(NAMES)


def test_random_state_alone_decides_the_result():
    def probabilities(seed):
        return (
            MLPClassifier(dropout=0.3, batch_size=16, max_iter=3, random_state=seed)
            .fit(X, LABELS)
            .predict_proba(X)
        )

    stream = rl.get_rng_state()
    first = probabilities(1)
    assert rl.equal(stream, rl.get_rng_state())
    rl.manual_seed(5)
    np.testing.assert_array_equal(first, probabilities(1))
    assert not np.array_equal(first, probabilities(2))


def test_a_row_alone_gets_the_same_prediction():
    network = MLPRegressor((32, 16), max_iter=2, random_state=0).fit(X, X[:, :3])
    np.testing.assert_array_equal([network.predict([row])[0] for row in X], network.predict(X))


def test_sparse_rows_train_as_dense_ones():
    dense, thin = (MLPClassifier(batch_size=32, max_iter=3, random_state=0) for _ in range(2))
    x = sparse.coo_array(X.clip(0))
    np.testing.assert_allclose(
        thin.fit(x, LABELS).predict_proba(x), dense.fit(X.clip(0), LABELS).predict_proba(X.clip(0)), atol=1e-6
    )


def test_partial_fit_goes_on_after_pickling():
    network = MLPClassifier(
        learning_rate_init=0.01, dropout=0.1, class_weight={"ash": 2, "birch": 1}, random_state=0
    )
    with pytest.raises(ValueError, match="classes must be passed"):
        network.partial_fit(X, LABELS)
    network.partial_fit(X[LABELS == "=cedar"], LABELS[LABELS == "=cedar"], classes=NAMES)
    twin = pickle.loads(pickle.dumps(network))
    for _ in range(30):
        network.partial_fit(X, LABELS)
        twin.partial_fit(X, LABELS)
    np.testing.assert_array_equal(network.predict_proba(X), twin.predict_proba(X))
    assert network.score(X, LABELS) > 0.9
    assert len(network.loss_curve_) == 31
    with pytest.raises(ValueError, match=r"labels \['oak'\]"):
        network.partial_fit(X[:1], ["oak"])


def test_weights_move_the_decision():
    rare = X[:, 0] + X[:, 1] ** 3 > 3
    x = X[:, :1]

    def found(**options):
        weights = options.pop("sample_weight", None)
        network = MLPClassifier((), learning_rate_init=0.1, n_iter_no_change=200, random_state=0, **options)
        return network.fit(x, rare, sample_weight=weights).predict(x).mean()

    assert found() < rare.mean() < found(class_weight="balanced")
    assert found(class_weight="balanced") == found(sample_weight=compute_sample_weight("balanced", rare))
    assert found(class_weight={True: 9}) == found(sample_weight=1 + 8 * rare) > rare.mean()


@pytest.mark.parametrize("task", TARGETS)
def test_a_validation_set_stops_training_at_its_best_score(task):
    kind, y, options = TARGETS[task]
    network = kind(learning_rate_init=0.03, n_iter_no_change=4, random_state=0, **options)
    network.fit(X[:60], y[:60], X_val=X[60:], y_val=y[60:])
    assert len(network.validation_scores_) == network.n_iter_ < 200
    assert network.best_validation_score_ == max(network.validation_scores_)
    assert network.score(X[60:], y[60:]) == pytest.approx(network.best_validation_score_)


def test_early_stopping_holds_out_its_fraction():
    network = MLPClassifier(early_stopping=True, validation_fraction=0.25, random_state=0).fit(X, LABELS)
    assert network.t_ == 90 * network.n_iter_
    assert network.n_iter_ < 200


def test_a_stalled_loss_ends_training_and_adaptive_first_lowers_the_rate(capsys):
    stalled = {"tol": 10, "n_iter_no_change": 2, "solver": "sgd"}
    assert MLPRegressor(**stalled, verbose=True).fit(X, X[:, 0]).n_iter_ == 4
    assert capsys.readouterr().out.count("Iteration") == 4
    # From 1e-3, five divisions by 5 pass 1e-6.
    assert MLPRegressor(**stalled, learning_rate="adaptive").fit(X, X[:, 0]).n_iter_ == 4 + 5 * 3
    with pytest.warns(ConvergenceWarning):
        MLPRegressor(max_iter=2).fit(X, X[:, 0])


@pytest.mark.parametrize(
    "setting",
    [
        {"solver": "lbfgs"},
        {"shuffle": False},
        {"activation": "gelu"},
        {"hidden_layer_sizes": (5, 0)},
        {"batch_size": 0},
        {"dropout": 1},
        {"alpha": -1},
        {"max_iter": 2.5},
        {"learning_rate_init": float("nan")},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(setting):
    network = MLPClassifier(**setting)
    with pytest.raises((ValueError, TypeError), match=next(iter(setting))):
        network.fit(X, LABELS)
    with pytest.raises(NotFittedError):
        network.predict(X)


def small_cnn():
    return nn.Sequential(nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(288, 10))


def test_a_cnn_takes_images_or_flat_rows_and_the_given_module_is_unchanged():
    (x, y), (x_test, y_test) = rl.datasets.digits()
    rl.manual_seed(0)
    module = small_cnn()
    before = copy.deepcopy(module.state_dict())
    settings = {"max_iter": 4, "batch_size": 32, "learning_rate_init": 0.01, "random_state": 0}
    images = NetClassifier(module, **settings).fit(x, y)
    flat = NetClassifier(module, input_shape=(1, 8, 8), **settings).fit(x.reshape(-1, 64), y)
    assert images.score(x_test, y_test) > 0.9
    np.testing.assert_array_equal(images.predict_proba(x_test), flat.predict_proba(x_test.reshape(-1, 64)))
    assert all(rl.equal(tensor, before[name]) for name, tensor in module.state_dict().items())
    with pytest.raises(ValueError, match=r"3 classes.*\(10,\)"):
        NetClassifier(small_cnn).fit(x, y % 3)


@pytest.mark.parametrize("outputs", [1, 2])
def test_two_classes_take_one_logit_or_two(outputs):
    y = np.where(X[:, 0] > 0, "yes", "no")
    network = NetClassifier(
        lambda: nn.Linear(5, outputs), learning_rate_init=0.1, max_iter=50, random_state=0
    )
    assert network.fit(X, y).score(X, y) > 0.95
    assert network.predict_proba(X).shape == (120, 2)
