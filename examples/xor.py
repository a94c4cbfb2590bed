"""No line separates XOR, so a perceptron fails at it. One hidden layer is enough."""

import numpy as np

import rushlight as rl
from rushlight import nn

x = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], np.float32)
y = np.array([0, 1, 1, 0])
print("XOR:       ", y)
print("perceptron:", rl.Perceptron().fit(x, y).predict(x))

rl.manual_seed(0)
model = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1))
optimizer = rl.optim.Adam(model.parameters(), lr=0.05)
rl.fit(model, (x, y), loss=nn.BCEWithLogitsLoss(), optimizer=optimizer, epochs=200)
print("MLP:       ", (rl.predict(model, x).ravel() > 0).astype(int))
