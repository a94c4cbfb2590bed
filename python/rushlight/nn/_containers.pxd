from rushlight._autograd.modes cimport Modes, current
from rushlight._autograd.variable cimport Variable, publish

cdef dict _FUSING
cdef _infer(layers, value, Modes modes)
