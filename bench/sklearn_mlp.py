"""Time our MLP estimators' `fit` beside scikit-learn's, with the same parameters and epochs.

python bench/sklearn_mlp.py [iris] [wine] [cancer] [digits] [diabetes] [fashion]

scikit-learn gets float32, on which it is fastest. Each figure is the median over the seeds.
The score is the accuracy on held-out rows or, for the regressor, R squared.
"""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import datasets, neural_network
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

import rushlight as rl
import rushlight.sklearn

# Long enough for the idle threads of one library to stop spinning before the other starts.
PAUSE_SECONDS = 0.3


def table(load: Callable[..., Any], estimator: str = "MLPClassifier") -> tuple[Any, ...]:
    """One of the tables that scikit-learn ships, with the default network."""
    x, y = load(return_X_y=True)
    y = scale(y).astype(np.float32) if estimator == "MLPRegressor" else y
    x_train, x_test, y_train, y_test = train_test_split(scale(x).astype(np.float32), y, random_state=0)
    return estimator, (x_train, y_train), (x_test, y_test), {"max_iter": 200}


def fashion() -> tuple[Any, ...]:
    train, test = ((x.reshape(len(x), -1), y) for x, y in rl.datasets.fashion_mnist())
    return "MLPClassifier", train, test, {"hidden_layer_sizes": (256, 128), "max_iter": 3}


def compare(name: str, seeds: int) -> None:
    kind_name, train, test, parameters = TASKS[name]()
    libraries = {"scikit-learn": neural_network, "rushlight": rushlight.sklearn}
    kinds = {library: getattr(module, kind_name) for library, module in libraries.items()}
    results = {library: [] for library in kinds}
    for seed in range(seeds):
        for library, kind in kinds.items():
            estimator = kind(**parameters, n_iter_no_change=parameters["max_iter"], random_state=seed)
            time.sleep(PAUSE_SECONDS)
            start = time.perf_counter()
            estimator.fit(*train)
            results[library].append((time.perf_counter() - start, estimator.score(*test)))
    seconds = {}
    for library, runs in results.items():
        seconds[library], score = map(statistics.median, zip(*runs, strict=True))
        print(f"{name:8} {library:13} {seconds[library]:8.4f} s   test score {score:.3f}")
    print(f"{name:8} speed-up      {seconds['scikit-learn'] / seconds['rushlight']:8.2f}")


TASKS = {
    "iris": lambda: table(datasets.load_iris),  # 150 rows of 4
    "wine": lambda: table(datasets.load_wine),  # 178 rows of 13
    "cancer": lambda: table(datasets.load_breast_cancer),  # 569 rows of 30
    "digits": lambda: table(datasets.load_digits),  # 1,797 rows of 64
    "diabetes": lambda: table(datasets.load_diabetes, "MLPRegressor"),  # 442 rows of 10
    "fashion": fashion,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS), help=" or ".join(TASKS))
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    for task in options.tasks:
        compare(task, options.seeds)
