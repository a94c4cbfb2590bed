"""One step of each optimizer: returns the new parameter, and keeps what it needs in the dict `state`."""

import numpy as np

from reference.arrays import double


def _descent(parameter, grad, weight_decay, maximize):
    return double(-grad if maximize else grad) + weight_decay * double(parameter)


def _average(state, name, value, decay):
    state[name] = decay * state.get(name, 0) + (1 - decay) * value
    return state[name]


def sgd(
    parameter, grad, state, *, lr, momentum=0, dampening=0, weight_decay=0, nesterov=False, maximize=False
):
    grad = _descent(parameter, grad, weight_decay, maximize)
    if momentum:
        velocity = momentum * state["velocity"] + (1 - dampening) * grad if state else grad
        state["velocity"] = velocity
        grad = grad + momentum * velocity if nesterov else velocity
    return parameter - lr * grad


def adam(
    parameter,
    grad,
    state,
    *,
    lr,
    betas=(0.9, 0.999),
    eps=1e-8,
    weight_decay=0,
    amsgrad=False,
    maximize=False,
    decoupled=False,
):
    grad = _descent(parameter, grad, 0 if decoupled else weight_decay, maximize)
    step = state["step"] = state.get("step", 0) + 1
    mean, square = _average(state, "mean", grad, betas[0]), _average(state, "square", grad**2, betas[1])
    if amsgrad:
        square = state["peak"] = np.maximum(state.get("peak", 0), square)
    direction = mean / (1 - betas[0] ** step) / (np.sqrt(square / (1 - betas[1] ** step)) + eps)
    return double(parameter) * (1 - decoupled * lr * weight_decay) - lr * direction


def rmsprop(
    parameter,
    grad,
    state,
    *,
    lr,
    alpha=0.99,
    eps=1e-8,
    weight_decay=0,
    momentum=0,
    centered=False,
    maximize=False,
):
    grad = _descent(parameter, grad, weight_decay, maximize)
    square = _average(state, "square", grad**2, alpha)
    if centered:
        square = square - _average(state, "mean", grad, alpha) ** 2
    state["velocity"] = momentum * state.get("velocity", 0) + grad / (np.sqrt(square) + eps)
    return parameter - lr * state["velocity"]
