# The second compiler.
export CC=clang CXX=clang++
install_variant clang --config-settings cmake.define.RUSHLIGHT_NATIVE_TESTS=ON
"$work/clang/rushlight_check"
python -m rushlight train digits --epochs 1 --out "$work/clang/digits.safetensors" --force
