"""scikit-learn estimators that train with `rl.fit`."""

from rushlight._extras import require

require("sklearn", "sklearn")

from rushlight.sklearn._mlp import MLPClassifier, MLPRegressor  # noqa: E402
from rushlight.sklearn._net import NetClassifier  # noqa: E402

__all__ = ["MLPClassifier", "MLPRegressor", "NetClassifier"]
