"""Sigmoid, tanh and ReLU in the same deep network. Sigmoid's slope is at most 1/4, so its gradient fades.

Draws activations.png, which needs the extra `plot`.
"""

from matplotlib.figure import Figure

import rushlight as rl
from rushlight import nn

train, test = rl.datasets.digits()
loss = nn.CrossEntropyLoss()
figure = Figure((12, 3.6), layout="constrained")
values, slopes, losses = figure.subplots(1, 3)

for activation in (nn.Sigmoid, nn.Tanh, nn.ReLU):
    name = activation.__name__
    z = rl.arange(-4, 4, 0.02).requires_grad_()
    output = activation()(z)
    output.sum().backward()
    values.plot(z.detach().numpy(), output.detach().numpy(), label=name)
    slopes.plot(z.detach().numpy(), z.grad.numpy())

    rl.manual_seed(0)
    model = rl.models.mlp([64, 64, 64, 64, 64, 10], activation=activation)
    loss(model(train[0]), train[1]).backward()
    gradient = model[1].weight.grad.norm().item()
    history = rl.fit(model, train, loss=loss, epochs=20)
    losses.plot(range(1, 21), history["loss"])
    accuracy = rl.evaluate(model, test, loss=loss)["accuracy"]
    print(f"{name:8} first layer's starting gradient: {gradient:.1e}, test accuracy: {accuracy:.1%}")

values.set(title="value", xlabel="z", ylim=(-1.2, 2))
slopes.set(title="slope", xlabel="z")
losses.set(title="training loss on digits", xlabel="epoch", xticks=range(0, 21, 5))
values.legend()
figure.savefig("activations.png")
