cimport cython

cdef dict _pending
cdef Py_ssize_t MAX_PENDING
cdef object _tickets
cpdef register_pending(tensor)
cdef list _still_pending()

@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class Storage:
    cdef public long long version, exposures
    cdef public bint aliased, foreign, stand_in, awaited
    cdef list exports
    cdef public object derived
    cpdef bint exposed(self)
    cpdef settle_readers(self)
    cpdef before_write(self)
