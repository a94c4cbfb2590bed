cdef class Op:
    cpdef backward_in_place(self, grad, needs, owned, total)
