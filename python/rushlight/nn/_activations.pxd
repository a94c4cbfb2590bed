from rushlight cimport _fusion
from rushlight._tensor.operands cimport as_input

cdef _activate(input, kind, inplace=*, slope=*)
