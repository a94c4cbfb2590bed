# Formatting, types, and the directions in which imports and includes may point.
ruff check .
ruff format --check .
mypy
PYTHONPATH=python lint-imports
cpp_files | xargs clang-format --dry-run --Werror
shellcheck --shell=bash .ci/run
# The stages get their variables and `set -e` from common.sh.
shellcheck --shell=bash --exclude=SC2034,SC2154,SC2164 .ci/common.sh .ci/stages/*.sh

# forbid REASON PATTERN FOLDER...
forbid() {
  if grep -rnE "$2" "${@:3}"; then
    echo "error: $1" >&2
    exit 1
  fi
}
include='#\s*include\s*[<"]'
forbid "includes start at csrc" "$include\.\./" csrc
forbid "the runtime knows nothing above it" "$include(kernels|bindings)/" csrc/runtime
forbid "only the bindings know Python" "$include(bindings/|pybind11/|Python\.h)" csrc/runtime csrc/kernels
forbid "only the runtime uses OpenMP" "${include}omp\.h|pragma\s+omp" csrc/kernels csrc/bindings
