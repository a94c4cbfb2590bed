from rushlight cimport _fusion
from rushlight._autograd.variable cimport Variable, shape_of
from rushlight._tensor.operands cimport as_input

cdef _normalize(layer, Variable x, mean, var, weight, bias, bint training, momentum, eps)
