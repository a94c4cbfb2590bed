"""Logistic regression on flattened photos, by plain gradient descent: python examples/cat_or_not.py FILE"""

import argparse

import numpy as np

import rushlight as rl
from rushlight import nn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "file", help="an .npz with x_train, x_test (uint8, N x 64 x 64 x 3), y_train, y_test (0, 1)"
)
with np.load(parser.parse_args().file) as data:
    (x, y), test = (
        (rl.tensor(data[f"x_{part}"]).flatten(1) / 255, rl.tensor(data[f"y_{part}"]).float())
        for part in ("train", "test")
    )

model = nn.Linear(x.shape[1], 1)
nn.init.zeros_(model.weight)
nn.init.zeros_(model.bias)
criterion = nn.BCEWithLogitsLoss()
optimizer = rl.optim.SGD(model.parameters(), lr=0.005)

for updates in range(2000):
    optimizer.zero_grad()
    loss = criterion(model(x), y)
    if updates % 100 == 0:
        print(f"loss after {updates} updates: {loss.item():.6f}")
    loss.backward()
    optimizer.step()

print(f"training accuracy: {rl.evaluate(model, (x, y), loss=criterion)['accuracy']:.1%}")
print(f"test accuracy: {rl.evaluate(model, test, loss=criterion)['accuracy']:.1%}")
