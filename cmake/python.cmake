# The Python modules: the pybind11 bindings, and the typed Python that Cython compiles.
execute_process(COMMAND "${Python_EXECUTABLE}" -m pybind11 --cmakedir
                OUTPUT_VARIABLE pybind11_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(pybind11 3 CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS csrc/bindings/*.cpp)
Python_add_library(_native MODULE WITH_SOABI ${binding_sources})
target_link_libraries(_native PRIVATE pybind11::headers rushlight_core)
install(TARGETS _native DESTINATION rushlight)
