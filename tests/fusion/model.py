"""What a program must compute: a small float64 autograd over the references, with error bounds.

Every value is computed once exactly and a few times with noise the size of float32 rounding at each
operation. How far those runs drift apart says how far a correct float32 result may be from the exact one.
Where that is enough to cross a kink (of ReLU, a maximum, ...), either gradient is right, so the model
makes it NaN, for "unknown". That spreads to just the gradients that depend on it, which go unchecked.
"""

import itertools

import numpy as np

from checks import EPS

RUNS = 4  # the first is exact
NOISE = 4 * EPS
SAFETY = 32

_ranks = itertools.count()


def bound(runs):
    """The error allowed in `runs[0]`."""
    known = runs[:, ~np.isnan(runs[0])]
    return SAFETY * (np.abs(known - known[0]).max(initial=0) + EPS * np.abs(known).max(initial=0))


def margin(runs):
    """`bound`, element by element: zeros that no rounding touches are exact."""
    return bound(runs) * runs.any(0)


def near_zero(runs):
    return np.abs(runs[0]) < margin(runs)


def gather(x, *, index):
    return x.ravel()[index], lambda grad: [np.bincount(index.ravel(), grad.ravel(), x.size).reshape(x.shape)]


def _scatter(x, values, *, index):
    def overwritten(array, new):
        array = np.array(array)
        array.flat[index] = new
        return array

    return overwritten(x, values), lambda grad: [overwritten(grad, 0), grad.ravel()[index]]


class Node:
    def __init__(self, parents=(), backward=None):
        self.parents, self.backward, self.rank = parents, backward, next(_ranks)
        self.factor = 1  # what hooks multiply the gradient by
        self.keeper = None  # the value whose `grad` this node adds to


class Value:
    """A tensor. A view is an `index` into the memory of its `base`, whose history it shares."""

    def __init__(self, runs, node=None, base=None, index=None):
        self.memory, self.node, self.base, self.index = runs, node, base or self, index
        self.detached = False
        self.frozen = False  # whether a write could show if some reshape made a view or a copy
        self.grad = None
        self.name = None

    @property
    def runs(self):
        memory = self.base.memory
        return memory if self.index is None else memory.reshape(RUNS, -1)[:, self.index]

    @property
    def shape(self):
        return self.memory.shape[1:] if self.index is None else self.index.shape

    @property
    def tracked(self):
        return not self.detached and self.base.node is not None

    def positions(self):
        return np.arange(self.memory[0].size).reshape(self.shape) if self.index is None else self.index

    def view(self, rearrange):
        view = Value(None, None, self.base, np.asarray(rearrange(self.positions())))
        view.detached = self.detached
        return view

    def edge(self):
        if not self.tracked or self.index is None:
            return self.node
        backward = gather(self.base.memory[0], index=self.index)[1]
        return Node([self.base.node], lambda grads: [np.array([backward(grad)[0] for grad in grads])])


def leaf(array, requires_grad=False):
    value = Value(np.array([array] * RUNS, np.float64), Node() if requires_grad else None)
    if requires_grad:
        value.node.keeper = value
    return value


class Model:
    def __init__(self, rng):
        self.rng = rng
        self.tracking = True

    def _noise(self, shape):
        noise = NOISE * self.rng.standard_normal(shape)
        noise[0] = 0
        return noise

    def rounded(self, runs):
        return runs * (1 + self._noise(runs.shape))

    def _blurred(self, runs, operand):
        """With the error of a sum or of a cancelling formula, which follows the largest values in it."""
        largest = max(np.fmax.reduce(np.abs(each[0]), None, initial=0) for each in (runs, operand))
        return runs + largest * self._noise(runs.shape)

    def apply(self, function, inputs, *, blurs=True, doubts=(), constants=()):
        """`function` is a reference. `doubts` marks, for each input, the elements that lie on a kink.

        `constants` are further arguments, which get no gradient.
        """
        operands = [self.rounded(value.runs) for value in (*inputs, *constants)]
        results, backwards = zip(*map(function, *operands), strict=True)

        def backward(upstream):
            rows = [
                each(np.asarray(grad)) for each, grad in zip(backwards, self.rounded(upstream), strict=True)
            ]
            grads = [np.array(column) for column in zip(*rows, strict=True)]
            grads = [self._blurred(grad, upstream) if blurs else grad for grad in grads]
            for grad, doubt in zip(grads, doubts, strict=False):
                grad[:, np.asarray(doubt)] = np.nan
            return grads

        runs = self._blurred(np.array(results), operands[0]) if blurs else np.array(results)
        tracked = self.tracking and any(value.tracked for value in inputs)
        return Value(runs, Node([value.edge() for value in inputs], backward) if tracked else None)

    def assign(self, target, value):
        """An in-place write."""
        base, index = target.base, target.positions()
        whole = self.apply(lambda x, new: _scatter(x, new, index=index), [base, value], blurs=False)
        base.memory = whole.memory
        if whole.node is not None:
            if base.node is not None:  # `retain_grad` follows the tensor, and hooks stay with the old value
                whole.node.keeper, base.node.keeper = base.node.keeper, None
            base.node = whole.node

    def backward(self, value, upstream):
        waiting = {value.edge(): np.array([upstream] * RUNS, np.float64)}
        while waiting:
            node = max(waiting, key=lambda node: node.rank)
            grad = waiting.pop(node) * node.factor
            if node.keeper is not None:
                node.keeper.grad = grad + (0 if node.keeper.grad is None else node.keeper.grad)
            for parent, share in zip(node.parents, node.backward(grad) if node.parents else (), strict=True):
                if parent is not None:
                    waiting[parent] = waiting.get(parent, 0) + self.rounded(share)
