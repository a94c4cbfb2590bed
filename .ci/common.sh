# What the stages share. They run from the top of the checkout.
set -euo pipefail

work=$PWD/build/ci
tools=$work/tools
PATH=$tools/bin:$PATH

# Every build is three folders below its source, and ccache sees paths relative to that source. So one
# set of flags compiles the kernels once, whichever copy of the source asks.
export CMAKE_C_COMPILER_LAUNCHER=ccache CMAKE_CXX_COMPILER_LAUNCHER=ccache
export CCACHE_DIR=$work/ccache CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1
export SKBUILD_BUILD_DIR=build/ci/pip
CMAKE_BUILD_PARALLEL_LEVEL=$(nproc)
export CMAKE_BUILD_PARALLEL_LEVEL

# configure NAME [CMAKE OPTION]...
configure() {
  cmake -S . -B "$work/$1" -G Ninja -DPython_EXECUTABLE="$tools/bin/python" -DRUSHLIGHT_NATIVE_TESTS=ON "${@:2}"
}

build() {
  configure "$@"
  cmake --build "$work/$1"
}

# install_variant NAME [PIP OPTION]...: builds the package, and puts it on this stage's Python path.
install_variant() {
  export PYTHONPATH=$work/$1-package
  rm -rf "$PYTHONPATH"
  SKBUILD_BUILD_DIR=$work/$1 pip install --no-build-isolation --no-deps --target "$PYTHONPATH" "${@:2}" .
}

cpp_files() { find csrc bench/native tests/native -name '*.cpp' -o -name '*.h'; }
