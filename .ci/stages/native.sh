# The kernels without Python: the check program, and a moment of each benchmark.
build native -DRUSHLIGHT_PYTHON=OFF -DRUSHLIGHT_BENCHMARKS=ON
"$work/native/rushlight_check"
"$(find "$work/native" -type f -name rushlight_bench)" --benchmark_min_time=0.001
