"""What fusion builds: work that has not run yet, and the tape's node for stages that run as one."""

from __future__ import annotations

import weakref
from typing import Any

from rushlight import _native
from rushlight._autograd.storage import Storage
from rushlight._autograd.tape import Node
from rushlight._autograd.variable import Deferred, Variable, value_of
from rushlight._ops.base import Array
from rushlight._ops.chain import Chain, Stages
from rushlight._ops.weighted import Convolution, Weighted


class Recipe(Deferred):
    """A layer that has not run, stages to follow it or an existing array, or both."""

    def __init__(
        self,
        layer: Weighted | None,
        chain: Chain | None,
        stage: int,
        shape: tuple[int, ...],
        storages: tuple[Storage, ...],
    ) -> None:
        self.layer = layer
        self.chain = chain
        self.stage = stage  # the last one so far
        self.shape = shape
        self.storages = storages
        self.unchecked = storages
        self.is_private = False
        self.tracked = False
        self.feed: Feed | None = None  # the input of `layer`, if that has not run either
        self.result: Array | None = None
        self.passed = False  # whether a sequence has computed it without keeping it
        self.taken = False  # whether another recipe builds on it
        self.joined = False  # whether it extends the recipe of its input

    def run(self) -> Array:
        if self.feed is not None:
            self.result = _run_sequence(self)
        elif self.layer is not None:
            self.result = self.layer.run(self.stages())
        else:
            assert self.chain is not None
            self.result = self.chain.run(self.tracked)
        return self.result

    def stages(self) -> Stages | None:
        return None if self.chain is None else self.chain.stages()

    def take(self) -> None:
        """Let another recipe build on this one. Where two do, what feeds them is computed once, now."""
        if self.taken and self.feed is not None:
            self.feed.keep()
        self.taken = True


class Feed:
    """A pending convolution whose result only goes into the next, as far as is known."""

    def __init__(self, tensor: Variable, recipe: Recipe) -> None:
        self.tensor = weakref.ref(tensor)
        self.recipe = recipe
        self.recipe.take()
        self.length: int = 1 if self.recipe.feed is None else self.recipe.feed.length + 1

    def known_value(self) -> Array | None:
        """The result if it exists, or if someone still holds its tensor and so may want it too."""
        tensor: Variable | None = self.tensor()
        if tensor is not None and tensor._recipe is self.recipe:
            value_of(tensor)
        return self.recipe.result

    def keep(self) -> Array:
        value = self.known_value()
        return self.recipe.run() if value is None else value

    def pass_by(self) -> Array | None:
        """None if a sequence may compute it in passing. One that is needed again is kept."""
        if self.recipe.passed:
            return self.keep()
        self.recipe.passed = True
        return self.known_value()


def _run_sequence(recipe: Recipe) -> Array:
    layers = []
    while True:
        assert isinstance(recipe.layer, Convolution)
        layers.append(recipe.layer.arguments(recipe.stages()))
        source: Any = recipe.layer.x if recipe.feed is None else recipe.feed.pass_by()
        if source is not None or recipe.feed is None:
            return _native.conv_sequence(source, layers[::-1])
        recipe = recipe.feed.recipe


class ChainNode(Node):
    """Differentiates all stages at once, passing by `inner`, the node of the stages before the last."""

    def fuse(self, chain: Chain | None, inner: ChainNode | None) -> None:
        self.name = "a fused layer"
        self.chain = chain
        self.inner = inner

    def label(self) -> str:
        return self.name if self.chain is None else self.chain.label()

    def differentiated(self) -> Node:
        """Step back one stage at a time if someone wants the gradient of an intermediate."""
        inner = self.inner
        while inner is not None and not inner.keeps_grad and inner.hooks is None:
            inner = inner.inner
        if inner is None or self.inner is None or self.chain is None or self.inner.chain is None:
            return self
        last = self.chain.last_stage(self.inner.chain.run(True))
        if last.pool is not None:
            last.run(True)
        return Node(
            last, (self.inner, None, None, None if last.residual is None else self.parents[3]), self.shape
        )

    def release(self) -> None:
        if self.chain is not None and self.shown_value is not None:
            self.name = self.chain.label()
        self.op = self.chain = self.inner = None
        self.guards = []
