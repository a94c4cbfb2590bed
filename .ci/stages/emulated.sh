# The 16-lane code, for a CPU without AVX-512: xsimd does each lane in plain C++.
install_variant emulated --config-settings cmake.define.RUSHLIGHT_SETS=emulated
python -m pytest tests/kernels
