"""A perceptron tells iris setosa from the other species by the length and width of a petal."""

import numpy as np

import rushlight as rl

(x, species), (x_test, species_test) = rl.datasets.iris()
petals, test_petals = x[:, 2:], x_test[:, 2:]

for step, other in [("heaviside", 0), ("sgn", -1)]:
    perceptron = rl.Perceptron(step).fit(petals, np.where(species == 0, 1, other))
    accuracy = np.mean(perceptron.predict(test_petals) == np.where(species_test == 0, 1, other))
    length, width = perceptron.weight
    print(f"{step}({length:.1f} length {width:+.1f} width {perceptron.bias:+.1f})")
    print(f"  mistakes by epoch: {perceptron.errors}, test accuracy: {accuracy:.0%}")
