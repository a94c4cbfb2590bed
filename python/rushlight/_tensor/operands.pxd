from rushlight._autograd.variable cimport Variable

cpdef as_input(x)
