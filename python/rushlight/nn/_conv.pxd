from rushlight._autograd.variable cimport Variable

cdef _convolve(layer, int rank, Variable x, weight, bias, geometry)
