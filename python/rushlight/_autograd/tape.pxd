cimport cython
from rushlight._autograd.storage cimport Storage
from rushlight._ops.base cimport Op
from rushlight._ops.formula cimport copy, evaluate

cdef class Node:
    cdef public Op op
    cdef public tuple parents
    cdef public list guards, hooks, shown_inputs
    cdef public object shape, rank, name, dtype, grad, shown_value, shown_grad
    cdef public bint keeps_grad, row_major
    cdef object __weakref__
    cpdef guard(self, Storage storage)
    cdef Node differentiated(self)
    cdef release(self)
    @cython.locals(storage=Storage)
    cpdef check(self)
    cdef add_to_grad(self, grad, bint owned)

@cython.final
cdef class Gathered:
    cdef readonly Node node
    cdef readonly object grad
    cdef readonly bint owned
    cdef add(self, grad, bint owned)

@cython.locals(entry=Gathered, so_far=Gathered, first=Node, parent=Node, fresh=bint)
cdef list _propagate(Node root, grad, bint retain_graph, oldest)

@cython.locals(entry=Gathered)
cpdef backward(Node root, grad, bint retain_graph=*)
