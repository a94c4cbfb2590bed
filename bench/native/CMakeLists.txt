find_package(benchmark REQUIRED)
find_package(OpenBLAS CONFIG REQUIRED)

add_executable(rushlight_bench main.cpp harness.cpp peak.cpp gemm.cpp conv.cpp chain.cpp streaming.cpp
               arrays.cpp)
target_include_directories(rushlight_bench SYSTEM PRIVATE ${OpenBLAS_INCLUDE_DIRS})
target_link_libraries(rushlight_bench PRIVATE rushlight_core benchmark::benchmark ${OpenBLAS_LIBRARIES})
set_source_files_properties(peak.cpp PROPERTIES COMPILE_DEFINITIONS "RL_EACH_SET=${each_set}")

foreach(set IN LISTS RUSHLIGHT_SETS)
  add_library(rushlight_peak_${set} OBJECT peak_loops.cpp)
  target_link_libraries(rushlight_peak_${set} PRIVATE rushlight_options)
  target_compile_options(rushlight_peak_${set} PRIVATE ${flags_${set}})
  target_compile_definitions(rushlight_peak_${set} PRIVATE RL_ISA=${set})
  target_link_libraries(rushlight_bench PRIVATE rushlight_peak_${set})
endforeach()
