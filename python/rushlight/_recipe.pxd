cimport cython
from rushlight._autograd.tape cimport Node
from rushlight._autograd.variable cimport Deferred, Variable, value_of
from rushlight._ops.chain cimport Chain
from rushlight._ops.weighted cimport Convolution, Weighted

cdef class Feed

@cython.no_gc
cdef class Recipe(Deferred):
    cdef Weighted layer
    cdef Chain chain
    cdef int stage
    cdef bint tracked, joined, taken, passed
    cdef Feed feed
    cdef object result
    cdef run(self)
    cdef stages(self)
    cdef take(self)

cdef class Feed:
    cdef object tensor, length
    cdef Recipe recipe
    @cython.locals(tensor=Variable)
    cdef known_value(self)
    cdef keep(self)
    cdef pass_by(self)

cdef _run_sequence(Recipe recipe)

cdef class ChainNode(Node):
    cdef Chain chain
    cdef ChainNode inner
    cdef fuse(self, Chain chain, ChainNode inner)
    cdef Node differentiated(self)
    cdef release(self)
