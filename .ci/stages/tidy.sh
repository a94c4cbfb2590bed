# clang-tidy on all C++. The kernels have one source, so one instruction set stands for all.
CC=clang CXX=clang++ configure tidy -DRUSHLIGHT_SETS=avx2 -DRUSHLIGHT_BENCHMARKS=ON \
  -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
openmp_headers=$(clang++ -print-resource-dir)/include
cpp_files | grep '\.cpp$' |
  xargs -n 1 -P "$(nproc)" clang-tidy --quiet -p "$work/tidy" --extra-arg="-idirafter$openmp_headers"
