#include "kernels/gemm/epilogue.h"

namespace rl::RL_ISA {

void finish_in_place(float* result, Index rows, Index columns, Epilogue epilogue) {
  if (epilogue.scale == nullptr && epilogue.residual == nullptr &&
      epilogue.rectifier == Activation::kIdentity)
    return;
  // Short rows are joined until they fill whole vectors, with their coefficients repeated.
  const Index joined = columns < kLanes && rows >= kLanes ? kLanes : 1;
  std::array<float, 2 * kLanes * kLanes> repeated;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  if (joined > 1 && epilogue.scale != nullptr) {
    for (Index i = 0; i < joined; ++i) {
      std::copy_n(epilogue.scale, columns, repeated.data() + i * columns);
      std::copy_n(epilogue.shift, columns, repeated.data() + (joined + i) * columns);
    }
    epilogue.scale = repeated.data();
    epilogue.shift = repeated.data() + joined * columns;
  }
  for (Index row = 0; row < rows * columns; row += joined * columns) {
    for_each_vector(std::min(joined * columns, rows * columns - row), [&](Index column, auto lanes) {
      Vec value[1][1] = {{load(result + row + column, lanes)}};
      epilogue.finish(value, 1, result, &row, column, lanes);
    });
  }
}

}  // namespace rl::RL_ISA
