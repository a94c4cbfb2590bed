from rushlight cimport _fusion
from rushlight._tensor.operands cimport as_input
