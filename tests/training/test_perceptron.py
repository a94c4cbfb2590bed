import numpy as np
import pytest

import rushlight as rl

CORNERS = [[0, 0], [0, 1], [1, 0], [1, 1]]


@pytest.mark.parametrize("step", ["heaviside", "sgn"])
@pytest.mark.parametrize(("no", "yes"), [(0, 1), (-1, 1), (False, True), ("no", "yes")])
def test_learns_and_but_not_xor(step, no, yes):
    unit = rl.Perceptron(step, epochs=50)
    assert unit.fit(CORNERS, [no, no, no, yes]).predict(CORNERS).tolist() == [no, no, no, yes]
    assert unit.errors[-1] == 0
    assert len(unit.fit(CORNERS, [no, yes, yes, no]).errors) == 50 and min(unit.errors) > 0


@pytest.mark.parametrize(
    ("step", "low", "function"), [("heaviside", 0, lambda z: z >= 0), ("sgn", -1, np.sign)]
)
def test_follows_the_rule_row_by_row(step, low, function):
    x = np.random.default_rng(0).integers(-9, 10, (300, 3))
    y = np.where(x @ [1, -2, 3] > 1, 1, low)
    unit, weight, bias = rl.Perceptron(step, lr=0.5, epochs=4).fit(x, y), np.zeros(3), 0.0
    for row, target in [*zip(x, y, strict=True)] * 4:
        change = 0.5 * (target - function(row @ weight + bias))
        weight, bias = weight + change * row, bias + change
    assert (unit.weight.tolist(), unit.bias) == (weight.tolist(), bias)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rl.Perceptron("relu"), "step"),
        (lambda: rl.Perceptron().predict(CORNERS), "fit before"),
        (lambda: rl.Perceptron().fit(CORNERS, [0, 1, 2, 0]), "two classes"),
        (lambda: rl.Perceptron().fit(CORNERS, [0, 1]), "4 rows"),
        (lambda: rl.Perceptron().fit([[0], [np.nan]], [0, 1]), "row 1"),
        (lambda: rl.Perceptron().fit(CORNERS, [0, 0, 0, 1]).predict([[1]]), "2 features"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, RuntimeError), match=message):
        call()
