// Every tuning constant of the kernels, with its reason. "Cycles" are estimates at two vector
// multiply-adds per cycle.
#pragma once

#include "kernels/simd.h"

namespace rl::RL_ISA {

constexpr int kRegisters = kLanes == 16 || XSIMD_WITH_NEON64 ? 32 : 16;

// The register tile is up to this many vectors wide, which is also the width of a packed panel.
constexpr int kTileVectors = kRegisters / 8;
constexpr Index kPanel = kTileVectors * kLanes;

// Its rows take the registers that one row of B and one broadcast leave. More than eight would run
// out of registers for the row pointers.
constexpr int tile_rows(int vectors) { return std::min(8, (kRegisters - vectors - 1) / vectors); }

// A panel this deep stays in the level-2 cache while rows stream past it.
constexpr Index kPanelDepth = 512;

// Rows of A per task: enough to pay for packing a panel, few enough to stay in the level-2 cache.
constexpr Index kBlockRows = 192;

// Up to this many rows, B is read where it lies, kStreamDepth rows at a time so that the hardware
// prefetcher can follow them all.
constexpr Index kUnpackedRows = 12;
constexpr Index kStreamDepth = 16;

// With at most this many rows or columns, a product is computed as dot products.
constexpr Index kDotColumns = 3;

// Work whose cut decides the order of a sum is cut into this many tasks, whatever the thread count.
constexpr Index kTasks = 16;

// Elements per task of a pass over memory: 64 KB, so that what it reads twice is still in cache.
constexpr Index kSpan = 16 << 10;

// A pass that reads everything once takes longer spans, as each task starts its streams anew.
constexpr Index kLongestSpan = 4 * kSpan;
constexpr Index pass_span(Index size) { return std::clamp(size / kTasks, kSpan, kLongestSpan); }

// Elements per step of a formula: a few operands fit the level-1 cache, and a call's cost is lost in them.
constexpr Index kFormulaBlock = 2 << 10;

// Finding a formula's operands costs a division per axis, so it is done at most once in this many elements.
constexpr Index kShortestStretch = 1 << 10;

// Rows up to this long are transposed, so that a lane takes each: that costs less than gathering the
// lanes of a vector for every row.
constexpr Index kShortLine = 7 * kLanes / 2;
constexpr Index kShortPairedLine = kLanes;  // where there are two inputs to transpose

// Up to this length, picking each lane's value out of the rows' vectors costs less than transposing a square.
constexpr Index kShuffledLine = 7 * kLanes / 16;

// Cache lines that one register tile may prefetch for the next block; more would stall it.
constexpr Index kMostPrefetches = 64;

// What a task can count on finding in the level-2 cache again.
constexpr Index kCachedFloats = 96 << 10;

// An array this long outgrows the level-2 caches of a few cores.
constexpr Index kUncachedElements = 8 * kCachedFloats;

// Cycles to move one vector from or to the outer caches.
constexpr Index kStreamCycles = 4;
constexpr Index stream_cycles(Index floats) { return floats / kLanes * kStreamCycles; }

// Cheap operations on tensors of one size all get this estimate, that of three arrays. They then agree on
// the number of threads, and each thread finds what it wrote in its own cache.
constexpr Index pass_cycles(Index floats) { return 3 * stream_cycles(floats) / 2; }

// A block of direct convolution has about this many floats of input and output, but at least
// kFewestPixels pixels, which pay for streaming the weights once.
constexpr Index kDirectBlockFloats = 32 << 10;
constexpr Index kFewestPixels = 96;

// The same for Winograd's transformed input and products.
constexpr Index kWinogradBlockFloats = 48 << 10;
constexpr Index kFewestTiles = 36;
constexpr Index kFewestCachedTiles = 8;  // where the weights stay in cache: one register tile

// A kernel is cut into pieces only while their channels are this few, which bounds the memory of a block
// and the rounding of one sum.
constexpr Index kDeepestPieces = 8 * kPanelDepth;

// A block holds whole cells of dilated tiles, so one may have at most this many points: 8 by 8 tiles of 36.
constexpr Index kLargestCell = Index{36} * 8 * 8;

// A task of the weight gradient covers at most this many input and output channels.
constexpr Index kGradientChannels = 128;

// Winograd spreads the rounding error of the largest value over a tile, so it gives way to direct
// convolution where a whole window is this much smaller. Gradients vary more, and need less.
constexpr float kActivationRange = 0x1p-8F;
constexpr float kGradientRange = 0x1p-18F;

// It also gives way where an input or a weight is this large, or not finite: its transforms would
// overflow first, and turn infinities into NaN.
constexpr float kLargestSafe = 0x1p48F;

}  // namespace rl::RL_ISA
