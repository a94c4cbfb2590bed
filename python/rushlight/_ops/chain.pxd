from rushlight._ops.base cimport Op

cdef class Chain(Op):
    cdef object source, norm, residual, pool, dropout, winners, slope
    cdef bint batch_statistics
    cdef int activation
    cdef Chain copy(self)
    cdef Chain last_stage(self, source)
    cdef tuple stages(self)
    cdef run(self, bint for_backward)
    cpdef backward_in_place(self, grad, needs, owned, total)
