cimport cython
from rushlight._autograd.modes cimport Modes, current
from rushlight._autograd.storage cimport Storage
from rushlight._autograd.tape cimport Node
from rushlight._autograd.variable cimport Variable, edge_of, publish, shape_of, spawn, value_of
from rushlight._ops.chain cimport Chain
from rushlight._ops.weighted cimport Convolution, Linear, Weighted
from rushlight._recipe cimport ChainNode, Feed, Recipe
from rushlight._running_norm cimport running_norm

cdef int PRODUCT, NORM, ADD, ACTIVATE, POOL, DROP
cdef object _WeightCache, _conv_shape, _pool_shape, SEQUENCE_BATCH, SEQUENCE_LAYERS

cdef bint _can_feed(Recipe recipe, weights)

cdef Variable _defer(Recipe recipe, Node node, Modes modes)

@cython.locals(node=Node)
cdef Variable _weighted(Weighted layer, Variable x, Variable weight, Variable bias, tuple shape, Storage x_storage, Feed feed, Modes modes)

@cython.locals(recipe=Recipe, chain=Chain)
cdef Recipe _extended(Variable x, int stage, bint joins, bint tracked)

@cython.locals(source=Node, inner=ChainNode, storage=Storage)
cdef Variable _staged(Variable x, Recipe recipe, Node weight, Node bias, Node residual, Modes modes)

cdef bint _is_tracked(Variable x, Modes modes)
cdef Chain _chain_of(Recipe recipe)

@cython.locals(recipe=Recipe)
cdef tuple _moments(Variable x)

@cython.locals(recipe=Recipe)
cdef bint _can_take_residual(Variable x)

@cython.locals(recipe=Recipe, chain=Chain)
cdef bint _can_pool(Variable x, window)

@cython.locals(recipe=Recipe, chain=Chain, storage=Storage, feed=Feed)
cpdef conv(Variable x, Variable weight, Variable bias, geometry)
cpdef linear(Variable x, Variable weight, Variable bias)
cpdef batch_norm(Variable x, Variable running_mean, Variable running_var, Variable weight, Variable bias, training, momentum, eps)
@cython.locals(x=Variable, other=Variable)
cpdef add(Variable a, Variable b)
cpdef activation(Variable x, kind, slope=*)
cpdef pool(Variable x, window)
@cython.locals(earlier=Recipe)
cpdef dropout(Variable x, mask)
