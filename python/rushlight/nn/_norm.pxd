from rushlight._autograd.variable cimport Variable

cdef _normalize(layer, Variable x, mean, var, weight, bias, bint training, momentum, eps)
