# The kernel tests under AddressSanitizer and UndefinedBehaviorSanitizer.
install_variant sanitize --config-settings cmake.define.RUSHLIGHT_SANITIZE=ON \
  --config-settings install.strip=false

# Python is not built with the sanitizer, so its runtime must be loaded first, and libstdc++ with it for
# exceptions to work. Python leaks by design. A report goes straight to stderr, which pytest must leave open.
LD_PRELOAD="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libstdc++.so)" \
  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
  python -m pytest --capture=sys tests/kernels
