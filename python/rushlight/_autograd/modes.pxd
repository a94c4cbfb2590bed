cimport cython

@cython.final
cdef class Modes:
    cdef public bint tracking, is_private
    cdef public list steps
    cdef list outer

cdef object _thread
cpdef Modes current()

cdef class _GradMode:
    cdef public bint tracking

cdef class no_grad(_GradMode):
    pass
