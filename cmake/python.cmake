# The Python modules: the pybind11 bindings, and the typed Python that Cython compiles.
execute_process(COMMAND "${Python_EXECUTABLE}" -m pybind11 --cmakedir
                OUTPUT_VARIABLE pybind11_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(pybind11 3 CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS csrc/bindings/*.cpp)
Python_add_library(_native MODULE WITH_SOABI ${binding_sources})
target_link_libraries(_native PRIVATE pybind11::headers Python::NumPy rushlight_core)
# Of NumPy's C API, only the declarations of its types are used.
target_compile_definitions(_native PRIVATE NO_IMPORT NPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION)
install(TARGETS _native DESTINATION rushlight)

# A module is compiled if a .pxd file beside it gives C types to its classes and calls. The .py file
# stays its only source, and also runs as it is.
file(GLOB_RECURSE declarations CONFIGURE_DEPENDS python/*.pxd)
foreach(declaration IN LISTS declarations)
  file(RELATIVE_PATH module "${CMAKE_CURRENT_SOURCE_DIR}/python" "${declaration}")
  cmake_path(REMOVE_EXTENSION module)
  cmake_path(GET module PARENT_PATH package)
  cmake_path(GET module FILENAME name)
  string(MAKE_C_IDENTIFIER "${module}" target)
  add_custom_command(
    OUTPUT ${target}.c
    COMMAND Python::Interpreter -m cython -3 -X annotation_typing=False,infer_types=True,auto_pickle=False
            -X nonecheck=True -I . ${module}.py -o "${CMAKE_CURRENT_BINARY_DIR}/${target}.c"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/python"
    DEPENDS python/${module}.py ${declarations})
  Python_add_library(${target} MODULE WITH_SOABI ${target}.c)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${package})
  install(TARGETS ${target} DESTINATION ${package})
endforeach()
