cimport cython
from rushlight._autograd.modes cimport Modes, current
from rushlight._autograd.storage cimport Storage, register_pending
from rushlight._autograd.tape cimport Node
from rushlight._ops.base cimport Op

cdef type _result_type

@cython.no_gc
@cython.freelist(64)
cdef class Deferred:
    cdef tuple shape, storages, unchecked
    cdef readonly bint is_private
    cdef run(self)

cdef class Variable:
    cdef public object _array
    cdef tuple _known_shape
    cdef public Deferred _recipe
    cdef public Storage _storage
    cdef public Node _node, _leaf, _base_node
    cdef public Variable _base
    cdef _settle(self, array)

cdef _set_fields(Variable tensor, array, Storage storage, Node node)
@cython.locals(result=Variable)
cpdef Variable spawn(array, Storage storage, Node node)
cpdef tuple shape_of(Variable tensor)
cpdef value_of(Variable tensor)
cpdef Node edge_of(Variable tensor)
@cython.locals(storage=Storage)
cpdef publish(Variable tensor)
cpdef wrap(array, bint foreign=*)

@cython.locals(first=Variable, tensor=Variable, node=Node)
cdef _apply(Op op, tuple inputs)

@cython.locals(base=Variable, result=Variable)
cpdef update(Variable target, compute, replace_stand_in=*)

cdef _move_kept_grad(Node old, Node new)
cdef _become(Variable target, Variable result)
