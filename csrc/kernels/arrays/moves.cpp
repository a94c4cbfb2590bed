#include "kernels/arrays/moves.h"

#include "kernels/arrays/elements.h"
#include "kernels/tuning.h"

namespace rl::RL_ISA {
namespace {

template <class T>
RL_FLATTEN void read_as(const Formula& formula, const Strided& array, Range range, T* block) {
  constexpr Index kSize = sizeof(T);
  const Index step = array.strides[0] / kSize;
  const Index down = array.strides[1] / kSize;
  for_each_rectangle(formula, array, range, [&](const char* corner, Index done, Index rows, Index count) {
    const T* from = reinterpret_cast<const T*>(corner);
    T* to = block + done;
    // `value(row, i)` gives an element of the rectangle.
    const auto fill = [&](auto value) {
      with_row_pieces<T>(count, [&](auto cover) {
        for (Index row = 0; row < rows; ++row, from += down, to += count) {
          cover([&](Index start, auto size) {
            std::array<T, size()> piece;  // NOLINT(cppcoreguidelines-pro-type-member-init)
            for (Index i = 0; i < size; ++i) piece[i] = value(from, start + i);
            move_bytes<size() * kSize>(piece.data(), to + start);
          });
        }
      });
    };
    if (step == 1) {
      copy_rows(corner, down * kSize, reinterpret_cast<char*>(to), count * kSize, rows, count * kSize);
    } else if (step == 0 && rows == 1 && formula.shape[0] > kUncachedElements &&
               std::bit_cast<std::array<char, kSize>>(*from) == std::array<char, kSize>{}) {
      std::memset(to, 0, count * kSize);  // which need not read the memory first
    } else if (step == 0) {
      fill([](const T* row, Index) { return *row; });
    } else if (step == -1) {
      fill([](const T* row, Index i) { return row[-i]; });
    } else {
      for (Index row = 0; row < rows; ++row, from += down, to += count) {
        for (Index i = 0; i < count; ++i) to[i] = from[i * step];
      }
    }
  });
}

}  // namespace

void read_block(const Formula& formula, const Strided& array, Range range, char* block) {
  with_size(size_of(array.element),
            [&]<class T>(T) { read_as(formula, array, range, reinterpret_cast<T*>(block)); });
}

RL_FLATTEN void write_block(const Formula& formula, Range range, const char* block) {
  const Strided& array = formula.result;
  const Index size = size_of(array.element);
  for_each_rectangle(formula, array, range, [&](char* corner, Index done, Index rows, Index count) {
    const char* from = block + done * size;
    if (array.strides[0] == size) {
      copy_rows(from, count * size, corner, array.strides[1], rows, count * size);
      return;
    }
    for (Index row = 0; row < rows; ++row)
      copy_rows(from + row * count * size, size, corner + row * array.strides[1], array.strides[0], count,
                size);
  });
}

}  // namespace rl::RL_ISA
