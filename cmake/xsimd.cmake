# Defines the target `xsimd`. It has no PyPI package, but pythran ships its headers.
find_package(xsimd 14 CONFIG QUIET)
if(NOT xsimd_FOUND)
  if(NOT Python_EXECUTABLE)
    find_package(Python REQUIRED COMPONENTS Interpreter)
  endif()
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('pythran').submodule_search_locations[0])"
    OUTPUT_VARIABLE pythran_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT EXISTS "${pythran_folder}/xsimd/xsimd.hpp")
    message(FATAL_ERROR "xsimd 14 was not found. Install it, or: ${Python_EXECUTABLE} -m pip install pythran")
  endif()
  # A copy, so that nothing else of pythran's is on the include path.
  file(COPY "${pythran_folder}/xsimd" DESTINATION "${CMAKE_BINARY_DIR}/include")
  add_library(xsimd INTERFACE)
  target_include_directories(xsimd SYSTEM INTERFACE "${CMAKE_BINARY_DIR}/include")
endif()
