cimport cython
from rushlight._autograd.tape cimport Node
from rushlight._autograd.variable cimport Variable

@cython.locals(parameter=Variable, leaf=Node, state=tuple)
cdef tuple _ready_slots(parameters, dict known)
