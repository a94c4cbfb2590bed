# The NEON kernels, cross-compiled and run under emulation.
CC=aarch64-linux-gnu-gcc CXX=aarch64-linux-gnu-g++ build aarch64 -DRUSHLIGHT_PYTHON=OFF \
  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64
qemu-aarch64 -L /usr/aarch64-linux-gnu "$work/aarch64/rushlight_check"
