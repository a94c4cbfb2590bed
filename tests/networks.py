"""Small networks that between them reach every kernel, and a training step for them."""

import hashlib

import numpy as np

import rushlight as rl
from rushlight import nn, optim


class Residual(nn.Sequential):
    def forward(self, x):
        return (super().forward(x) + x).relu()


def unit(inputs, outputs, kernel, activation=nn.ReLU, **options):
    return (
        nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, **options),
        nn.BatchNorm2d(outputs),
        activation(),
    )


def head(channels):
    return nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 10)


# (layers, the shape of a batch)
NETWORKS = {
    "logistic": (lambda: [nn.Linear(5000, 1)], (209, 5000)),
    "mlp": (
        lambda: [
            nn.Linear(700, 300),
            nn.BatchNorm1d(300),
            nn.GELU(),
            nn.Dropout(),
            nn.Linear(300, 10),
            nn.LogSoftmax(1),
        ],
        (250, 700),
    ),
    "cnn": (
        lambda: [
            *unit(3, 18, 5),
            nn.MaxPool2d(3, 2),
            *unit(18, 32, 4, nn.Tanh, stride=2),
            nn.AvgPool2d(2),
            *head(32),
        ],
        (19, 3, 37, 30),
    ),
    "residual": (
        lambda: [*unit(1, 32, 3), Residual(*unit(32, 32, 3), *unit(32, 32, 3)[:2]), *head(32)],
        (17, 1, 21, 26),
    ),
    "wide": (lambda: [*unit(200, 260, 3), nn.Dropout2d(), *head(260)], (3, 200, 6, 7)),
    "separable": (
        lambda: [
            *unit(3, 40, 1, nn.SiLU),
            *unit(40, 40, 3, groups=40),
            *unit(40, 24, 3, groups=2),
            *head(24),
        ],
        (9, 3, 33, 31),
    ),
    "text": (
        lambda: [nn.Conv2d(1, 3, 1), nn.Conv2d(3, 20, (3, 64)), nn.ReLU(), *head(20)],
        (21, 1, 30, 64),
    ),
    "signal": (
        lambda: [nn.Conv1d(2, 9, 7), nn.ReLU(), nn.MaxPool1d(4), nn.AdaptiveAvgPool1d(3), nn.Flatten()],
        (2, 2, 20_000),
    ),
}


class Trainer:
    def __init__(self, name):
        layers, self.shape = NETWORKS[name]
        self.model = nn.Sequential(*layers())
        self.optimizer = optim.Adam(self.model.parameters())
        self.x = rl.tensor(np.random.default_rng(0).standard_normal(self.shape, np.float32))

    def step(self):
        output = self.model.train()(self.x)
        labels = rl.arange(len(output)) % 2
        loss = nn.BCEWithLogitsLoss() if output.shape[1] == 1 else nn.CrossEntropyLoss()
        self.optimizer.zero_grad()
        value = loss(output, labels.float() if output.shape[1] == 1 else labels)
        value.backward()
        self.optimizer.step()
        return value.item()

    def predict(self, rows=None):
        with rl.no_grad():
            return self.model.eval()(self.x[:rows]).numpy()

    def fingerprint(self, steps=2):
        """A digest of every bit of the losses, gradients, weights and predictions of a short run."""
        arrays = [np.array([self.step() for _ in range(steps)]), self.predict(), self.predict(1)]
        arrays += [parameter.grad.numpy() for parameter in self.model.parameters()]
        arrays += [value.numpy() for value in self.model.state_dict().values()]
        assert all(np.isfinite(array).all() for array in arrays)
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def seeded(name):
    rl.manual_seed(0)
    return Trainer(name)
