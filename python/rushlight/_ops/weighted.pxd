from rushlight._ops.base cimport Op

cdef class Weighted(Op):
    cdef object x, weight, bias, geometry, cache, before
    cdef run(self, after)

cdef class Convolution(Weighted):
    cpdef tuple arguments(self, after)
    cdef run(self, after)
    cpdef backward_in_place(self, grad, needs, owned, total)

cdef class Linear(Weighted):
    cdef run(self, after)
    cpdef backward_in_place(self, grad, needs, owned, total)
