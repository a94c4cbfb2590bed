"""The only fusion rules: which layer calls are deferred, and which join one pass over memory.

A layer returns a tensor that holds a `Recipe`. A later stage of the chain extends a copy of the recipe;
any other use runs it. Nothing is deferred over exposed memory or while operations are recorded. In
inference, `Sequential` keeps the tensors between built-in layers private, which saves the copies.
"""

from __future__ import annotations

import functools
import math
from typing import Any

from rushlight import _native
from rushlight._autograd.modes import Modes, Step, current
from rushlight._autograd.storage import Storage
from rushlight._autograd.tape import Node
from rushlight._autograd.variable import Variable, edge_of, publish, shape_of, spawn, value_of
from rushlight._ops.base import Array
from rushlight._ops.chain import (
    ACTIVATIONS,
    GELU,
    LEAKY_RELU,
    MAX_POOL,
    POOLS,
    Chain,
    Dropout,
    Pool,
)
from rushlight._ops.weighted import Convolution, Geometry, Linear, Weighted
from rushlight._recipe import ChainNode, Feed, Recipe
from rushlight._running_norm import running_norm

# The stages, in the order in which one pass can run them.
PRODUCT, NORM, ADD, ACTIVATE, POOL, DROP = range(6)

# Convolutions run as a sequence on one image or from this batch size on, with at most this many layers
# and floats per image.
SEQUENCE_BATCH, SEQUENCE_LAYERS, SEQUENCE_IMAGE = 16, 16, 96 << 10

_WeightCache = _native.WeightCache
_conv_shape = functools.lru_cache(maxsize=1024)(_native.conv_shape)
_pool_shape = functools.lru_cache(maxsize=1024)(_native.pool_shape)


def _can_feed(recipe: Recipe, weights: Array) -> bool:
    """Whether a convolution with `weights` should wait, and run in one call with the one in `recipe`.

    A large batch then goes image by image. That keeps the values between them in cache, but streams both
    weights once per image.
    """
    if not isinstance(recipe.layer, Convolution) or recipe.tracked:
        return False
    if recipe.chain is not None and (recipe.chain.residual is not None or recipe.chain.dropout is not None):
        return False
    if recipe.feed is not None and recipe.feed.length >= SEQUENCE_LAYERS:
        return False
    if recipe.shape[0] < SEQUENCE_BATCH:
        return recipe.shape[0] == 1
    return bool(max(weights.size, recipe.layer.weight.size) <= math.prod(recipe.shape[1:]) <= SEQUENCE_IMAGE)


def _defer(recipe: Recipe, node: Node | None, modes: Modes) -> Variable:
    """The tensor that `recipe` describes, computed now only if it cannot wait."""
    result = spawn(None, Storage(), node)
    result._recipe = recipe
    recipe.tracked = node is not None
    if modes.steps is not None:
        value_of(result)
    elif modes.is_private:
        recipe.is_private = True
    else:
        publish(result)
    return result


def _weighted(
    layer: Weighted,
    x: Variable,
    weight: Variable,
    bias: Variable | None,
    shape: tuple[int, ...],
    x_storage: Storage,
    feed: Feed | None,
    modes: Modes,
) -> Variable:
    node = None
    storage = weight._storage
    trains = False
    if modes.tracking:
        parents = (edge_of(x), edge_of(weight), edge_of(bias))
        trains = parents[1] is not None
        if trains or parents[0] is not None or parents[2] is not None:
            node = Node(layer, parents, shape)
            if trains:
                node.guard(x_storage)
            if parents[0] is not None:
                node.guard(storage)
    if not trains and not storage.exposed():
        if type(storage.derived) is not _WeightCache:
            storage.derived = _WeightCache()
        layer.cache = storage.derived
    storages = (x_storage, storage) if bias is None else (x_storage, storage, bias._storage)
    recipe = Recipe(layer, None, PRODUCT, shape, storages)
    if feed is not None:
        recipe.feed = feed
        recipe.storages += feed.recipe.storages
        recipe.unchecked += feed.recipe.unchecked
    result = _defer(recipe, node, modes)
    if modes.steps is not None:
        options = {} if layer.geometry is None else {"geometry": layer.geometry}
        modes.steps.append(Step(layer.name, (x, weight, bias), result, options))
    return result


def conv(x: Variable, weight: Variable, bias: Variable | None, geometry: Geometry) -> Any:
    """x: (N, C, H, W) or (N, C, W); weight: (O, C / groups, KH, KW) or (O, C / groups, KW)."""
    modes = current()
    weights, biases = value_of(weight), value_of(bias)
    x_shape = shape_of(x)
    shape = _conv_shape(x_shape, shape_of(weight), None if bias is None else shape_of(bias), geometry)
    recipe: Recipe | None = x._recipe  # type: ignore[assignment]
    chain = None if recipe is None or recipe.layer is not None else recipe.chain
    before, storage, feed = None, x._storage, None
    if recipe is not None and chain is not None and recipe.stage <= ACTIVATE and chain.residual is None:
        # The convolution applies these stages as it reads, so their result is never stored.
        source, before, storage = chain.source, chain.stages(), recipe.storages[0]
    elif recipe is not None and not modes.tracking and _can_feed(recipe, weights):
        source, feed = None, Feed(x, recipe)
    else:
        source = value_of(x)
        if storage.exposed() and x_shape[1] < shape[1]:
            # A snapshot of a thin input costs less than the passes over the output that fusion saves.
            source, storage = _native.channels_last(source, True), Storage()
    layer = Convolution(source, weights, biases, geometry)
    layer.before = before
    return _weighted(layer, x, weight, bias, shape, storage, feed, modes)


def linear(x: Variable, weight: Variable, bias: Variable | None) -> Any:
    """x: (..., in); weight: (out, in); bias: (out,)."""
    source, weights, biases = value_of(x), value_of(weight), value_of(bias)
    shape, sizes = shape_of(x), shape_of(weight)
    if (
        len(shape) == len(sizes) == 2
        and shape[1] == sizes[1]
        and (bias is None or shape_of(bias) == (sizes[0],))
    ):
        shape = (shape[0], sizes[0])
    else:  # more dimensions, or an error to explain
        shape = _native.linear_shape(source, weights, biases)
    result = _weighted(
        Linear(source, weights, biases, None), x, weight, bias, shape, x._storage, None, current()
    )
    if len(shape) != 2:  # its features are not on the axis that the stages take for channels
        value_of(result)
    return result


def _extended(x: Variable, stage: int, joins: bool, tracked: bool) -> Recipe:
    """A recipe for `x` that `stage` can be added to. `tracked` says that the result needs a node."""
    recipe: Recipe | None = x._recipe  # type: ignore[assignment]
    if joins and recipe is not None and recipe.stage < stage and (recipe.layer is None or not tracked):
        if recipe.is_private:
            recipe.chain, recipe.stage = Chain(None) if recipe.chain is None else recipe.chain, stage
            return recipe
        recipe.take()
        chain = Chain(None) if recipe.chain is None else recipe.chain.copy()
        longer = Recipe(recipe.layer, chain, stage, recipe.shape, recipe.storages)
        longer.joined, longer.feed, longer.unchecked = True, recipe.feed, ()
        return longer
    source = value_of(x)
    return Recipe(None, Chain(source), stage, shape_of(x), (x._storage,))


def _staged(
    x: Variable, recipe: Recipe, weight: Node | None, bias: Node | None, residual: Node | None, modes: Modes
) -> Variable:
    """The tensor for `recipe`, which is `x` and one more stage, with these further parents."""
    if recipe is x._recipe:
        x._known_shape = None
        return x
    source = edge_of(x) if modes.tracking else None
    if source is None and weight is None and bias is None and residual is None:
        return _defer(recipe, None, modes)
    inner: ChainNode | None = None
    if recipe.joined and isinstance(source, ChainNode):
        inner = source
        source, weight, bias, earlier = inner.parents
        residual = earlier if residual is None else residual
    node = ChainNode(recipe.chain, (source, weight, bias, residual), recipe.shape)
    node.fuse(recipe.chain, inner)
    if recipe.stage != ADD or inner is not None:  # the gradient of a lone sum reads nothing
        storage: Storage
        for storage in recipe.storages:
            node.guard(storage)
    return _defer(recipe, node, modes)


def _is_tracked(x: Variable, modes: Modes) -> bool:
    return modes.tracking and edge_of(x) is not None


def _chain_of(recipe: Recipe) -> Chain:
    assert recipe.chain is not None
    return recipe.chain


def _moments(x: Variable) -> tuple[Array, Array]:
    """`x` in channels-last memory, and its mean and variance per channel."""
    recipe: Recipe | None = x._recipe  # type: ignore[assignment]
    if (
        recipe is not None
        and recipe.chain is None
        and recipe.feed is None
        and isinstance(recipe.layer, Convolution)
    ):
        array, moments = recipe.layer.run_with_moments()
        x._settle(array)
        return array, moments
    array = _native.channels_last(value_of(x), False)
    return array, _native.moments(array)


def batch_norm(
    x: Variable,
    running_mean: Variable | None,
    running_var: Variable | None,
    weight: Variable | None,
    bias: Variable | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Any:
    """x: (N, C), (N, C, W) or (N, C, H, W). In training, running statistics are updated at the call."""
    modes = current()
    weight_node = edge_of(weight) if modes.tracking else None
    bias_node = edge_of(bias) if modes.tracking else None
    if training:
        source, moments = _moments(x)
        mean = None if running_mean is None else running_mean._writable()
        variance = None if running_var is None else running_var._writable()
        norm = _native.norm_coefficients(
            shape_of(x), moments, mean, variance, value_of(weight), value_of(bias), momentum, eps
        )
    else:
        source, norm = None, running_norm(shape_of(x), (running_mean, running_var, weight, bias), eps)
    recipe = _extended(
        x, NORM, True, weight_node is not None or bias_node is not None or _is_tracked(x, modes)
    )
    chain = _chain_of(recipe)
    chain.norm, chain.batch_statistics = norm, training
    if training:
        chain.source = source
    result = _staged(x, recipe, weight_node, bias_node, None, modes)
    if modes.steps is not None:
        inputs = (x, running_mean, running_var, weight, bias)
        modes.steps.append(Step("batch_norm", inputs, result, {"training": training, "eps": eps}))
    return result


def _can_take_residual(x: Variable) -> bool:
    recipe: Recipe | None = x._recipe  # type: ignore[assignment]
    return recipe is not None and recipe.stage < ADD


def add(a: Variable, b: Variable) -> Any:
    """The sum of two float32 tensors of one shape."""
    modes = current()
    x, other = (a, b) if _can_take_residual(a) or not _can_take_residual(b) else (b, a)
    residual = value_of(other)
    residual_node = edge_of(other) if modes.tracking else None
    recipe = _extended(x, ADD, True, residual_node is not None or _is_tracked(x, modes))
    _chain_of(recipe).residual = residual
    recipe.storages += (other._storage,)
    recipe.unchecked += (other._storage,)
    result = _staged(x, recipe, None, None, residual_node, modes)
    if modes.steps is not None:
        modes.steps.append(Step("add", (a, b), result, {}))
    return result


def activation(x: Variable, kind: int, slope: float = 0.0) -> Any:
    """`kind` is an index into `ACTIVATIONS`; `slope` is leaky ReLU's."""
    modes = current()
    recipe = _extended(x, ACTIVATE, True, _is_tracked(x, modes))
    chain = _chain_of(recipe)
    chain.activation, chain.slope = kind, slope
    result = _staged(x, recipe, None, None, None, modes)
    if modes.steps is not None:
        modes.steps.append(
            Step(ACTIVATIONS[kind], (x,), result, {"slope": slope} if kind == LEAKY_RELU else {})
        )
    return result


def _can_pool(x: Variable, window: Pool) -> bool:
    """Pooling follows no residual, and a maximum is found before the activation, which must keep order."""
    recipe: Recipe | None = x._recipe  # type: ignore[assignment]
    chain = None if recipe is None else recipe.chain
    if chain is None:
        return True
    may_be_empty = (
        window[7] * window[8] > 1 and window[5] + window[6] > 0
    )  # dilated, it may meet only padding
    keeps_order = chain.activation < GELU and chain.slope >= 0
    return chain.residual is None and (window[0] != MAX_POOL or (keeps_order and not may_be_empty))


def pool(x: Variable, window: Pool) -> Any:
    """x: (N, C, H, W) or (N, C, W)."""
    modes = current()
    shape = _pool_shape(shape_of(x), window)
    recipe = _extended(x, POOL, _can_pool(x, window), _is_tracked(x, modes))
    _chain_of(recipe).pool = window
    recipe.shape = shape
    result = _staged(x, recipe, None, None, None, modes)
    if modes.steps is not None:
        modes.steps.append(Step(POOLS[window[0]], (x,), result, {"window": window}))
    return result


def dropout(x: Variable, mask: Dropout) -> Any:
    modes = current()
    earlier: Recipe | None = x._recipe  # type: ignore[assignment]
    recipe = _extended(x, DROP, earlier is not None and earlier.stage != POOL, _is_tracked(x, modes))
    _chain_of(recipe).dropout = mask
    result = _staged(x, recipe, None, None, None, modes)
    if modes.steps is not None:
        modes.steps.append(Step("dropout", (x,), result, {}))
    return result
