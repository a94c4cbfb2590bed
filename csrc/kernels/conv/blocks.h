// Cutting a batch of images into blocks that fit the cache, and staging the input of one block.
#pragma once

#include <bit>

#include "kernels/api.h"
#include "kernels/tuning.h"

namespace rl::RL_ISA {

struct Block {
  Range images;
  Range rows;
  Range columns;

  [[nodiscard]] Index size() const { return images.size() * rows.size() * columns.size(); }

  // Calls `visit(image, row, column)`, counted from the block's corner, in memory order.
  template <class Visit>
  RL_INLINE void for_each(Visit&& visit) const {
    for (Index image = 0; image < images.size(); ++image) {
      for (Index row = 0; row < rows.size(); ++row) {
        for (Index column = 0; column < columns.size(); ++column) visit(image, row, column);
      }
    }
  }
};

// Blocks are several whole images, some rows of one, or part of one row. So each is one run of dense
// memory, and a short one is a prefix of the first: one table of offsets serves them all.
class Blocks {
 public:
  // A block has about `wanted` cells. Small work is cut finer to make kTasks, down to `fewest`.
  Blocks(Index images, Index height, Index width, Index wanted, Index fewest) {
    const Index cells = images * height * width;
    Index count = std::max(ceil_div(cells, std::max(wanted, fewest)), std::min(kTasks, cells / fewest));
    if (count < kTasks)
      count = static_cast<Index>(std::bit_floor<std::uint64_t>(count));  // shares out evenly
    images_ = Pieces::into(images, count);
    rows_ = Pieces::into(height, count / images);
    columns_ = Pieces::into(width, count / (images * height));
  }

  [[nodiscard]] Index count() const { return images_.count() * rows_.count() * columns_.count(); }
  [[nodiscard]] Block after(Index i) const { return i + 1 < count() ? (*this)[i + 1] : Block{}; }
  Block operator[](Index i) const {
    const Index line = i / columns_.count();
    return {images_[line / rows_.count()], rows_[line % rows_.count()], columns_[i % columns_.count()]};
  }

 private:
  Pieces images_;
  Pieces rows_;
  Pieces columns_;
};

// What a convolution reads: images, stages to apply to them first, and how the kernel moves.
struct Source {
  Images images;
  Pointwise before;
  Axis rows;
  Axis columns;

  [[nodiscard]] Index taps() const { return rows.kernel * columns.kernel; }

  // The pixels that a block of output pixels reads. They may lie outside the images.
  [[nodiscard]] Block footprint(const Block& output) const {
    const auto along = [](const Axis& axis, Range range) {
      return Range{range.begin * axis.stride - axis.padding,
                   (range.end - 1) * axis.stride - axis.padding + axis.reach()};
    };
    return {output.images, along(rows, output.rows), along(columns, output.columns)};
  }
};

// Blocks of output pixels for direct convolution with these many channels and weights.
Blocks direct_blocks(const Source& source, const Images& output, Index inputs, Index outputs, Index weights);

// A private, dense copy of part of a source: padded with zeros, and with its stages applied.
class Stage {
 public:
  // Room for `largest` with this many channels, readable a vector past the end.
  Stage(const Block& largest, Index channels);

  // Where pixels stand, from the corner of whichever block is loaded.
  static Images layout(const Block& largest, Index channels) {
    return Images::dense(nullptr, largest.images.size(), largest.rows.size(), largest.columns.size(),
                         channels);
  }
  [[nodiscard]] const Images& images() const { return images_; }

  void load(const Source& source, const Block& pixels, Index first_channel);

  // Whether what was loaded is finite, and no window of it is `range` times smaller than its image's
  // largest value.
  [[nodiscard]] bool is_tame(const Source& source, const Block& pixels, Index output_width,
                             float range) const;

 private:
  Images images_;
  Scratch<> memory_;
};

}  // namespace rl::RL_ISA
