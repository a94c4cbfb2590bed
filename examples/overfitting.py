"""A large network memorises 300 digits, a fifth of them mislabelled. Then each remedy, and all together.

Draws overfitting.png and regularised.png, which need the extra `plot`.
"""

import numpy as np

import rushlight as rl
from rushlight import nn, vision

(x, y), test = rl.datasets.digits()
random = np.random.default_rng(0)
rows = random.permutation(len(x))
labels = y[rows[:300]]
labels[:60] = (labels[:60] + random.integers(1, 10, 60)) % 10
train, validation = (x[rows[:300]], labels), (x[rows[300:500]], y[rows[300:500]])
loss = nn.CrossEntropyLoss()


def run(name: str, dropout: float = 0.0, **remedies: object) -> rl.History:
    rl.manual_seed(0)
    model = rl.models.mlp([64, 256, 256, 10], dropout=dropout)
    optimizer = rl.optim.Adam(model.parameters(), lr=3e-3)
    history = rl.fit(
        model, train, loss=loss, optimizer=optimizer, epochs=80, validation=validation, **remedies
    )
    seen, unseen = (rl.evaluate(model, data, loss=loss)["accuracy"] for data in (train, test))
    print(f"{name:15} training accuracy: {seen:6.1%}, test accuracy: {unseen:6.1%}")
    return history


rotate, shift = vision.RandomRotation(15), vision.RandomCrop(8, padding=1)
run("no remedy").plot("overfitting.png")
run("dropout", dropout=0.6)
run("L1", l1=1e-3)
run("L2", l2=5e-3)
run("augmentation", augment=[rotate, shift])
run("early stopping", patience=10)
run("all together", dropout=0.5, l1=1e-4, l2=1e-3, augment=rotate, patience=30).plot("regularised.png")
