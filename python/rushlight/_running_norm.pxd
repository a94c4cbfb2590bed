cimport cython
from rushlight._autograd.variable cimport Variable, value_of

cdef class RunningNorm:
    cdef object coefficients, eps, channels
    cdef list arrays, exposures
    @cython.locals(tensor=Variable, index=Py_ssize_t)
    cdef bint is_current(self, tuple tensors, eps)

@cython.locals(mean=Variable, tensor=Variable, known=RunningNorm)
cpdef running_norm(tuple shape, tuple tensors, eps)
