from rushlight._autograd.variable cimport Variable
