from rushlight cimport _fusion
from rushlight._autograd.variable cimport Variable, shape_of
from rushlight._tensor.operands cimport as_input

cdef _convolve(layer, int rank, Variable x, weight, bias, geometry)
