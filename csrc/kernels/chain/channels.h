// Walking channels-last memory as one flat run of vectors, whatever the number of channels.
#pragma once

#include <bit>

#include "kernels/api.h"
#include "kernels/tuning.h"

namespace rl::RL_ISA {

// A position that moves on one vector at a time, modulo `period`.
class Cursor {
 public:
  explicit Cursor(Index period, Index start = 0)
      : period_(period), step_(period > kLanes ? kLanes : kLanes % period), position_(start) {}
  RL_INLINE Index next() {
    const Index current = position_;
    position_ += step_;
    position_ = position_ >= period_ ? position_ - period_ : position_;
    return current;
  }

 private:
  Index period_;
  Index step_;
  Index position_;
};

// The fewest floats that are both whole pixels and whole vectors.
inline Index common_period(Index channels) {
  return channels * (kLanes >> std::countr_zero(static_cast<std::uint64_t>(channels | kLanes)));
}

// Takes `count` floats as rows of `period`, which is whole pixels, and calls
// `body(rows, position, column, channel, lanes)` for the vectors that stand below each other in up to Rows
// rows. Those start at one channel, so what belongs to it is loaded once and stays in registers.
template <Index Rows, class Body>
RL_INLINE void for_each_stack(Index count, Index period, const Cursor& first_channel, Body body) {
  const auto visit_rows = [&](auto rows, Index start, Index width) {
    Cursor channel = first_channel;
    for_each_vector(
        width, [&](Index column, auto lanes) { body(rows, start + column, column, channel.next(), lanes); });
  };
  Index start = 0;
  if constexpr (Rows > 1) {
    for (; start + Rows * period <= count; start += Rows * period)
      visit_rows(std::integral_constant<Index, Rows>{}, start, period);
  }
  for (; start < count; start += period)
    visit_rows(std::integral_constant<Index, 1>{}, start, std::min(period, count - start));
}

// Two sums per channel, gathered vector by vector from the first channel of a pixel on.
class ChannelSums {
 public:
  explicit ChannelSums(Index channels)
      : channels_(channels),
        period_(period_for(channels)),
        length_(round_up(period_, kLanes) + kLanes),
        sums_(2 * length_) {
    clear(sums_.data(), 2 * length_);
  }

  // A copy lives in registers, where the object could not.
  struct Adder {
    float* first = nullptr;
    float* second = nullptr;

    // `column` counts from the start of a period.
    RL_INLINE void add(Index column, Vec first_term, Vec second_term, Index lanes) const {
      store(first + column, load(first + column) + keep_first(first_term, lanes));
      store(second + column, load(second + column) + keep_first(second_term, lanes));
    }
  };
  [[nodiscard]] Adder adder() const { return {sums_.data(), sums_.data() + length_}; }
  [[nodiscard]] Index period() const { return period_; }

  // For values that are only read. `terms_for(channel)` gives the function that takes the position and
  // lanes of a vector that starts at this channel to its two terms.
  template <class TermsFor>
  RL_INLINE void gather(Index count, TermsFor terms_for) const {
    const Adder sums = adder();
    const Index period = period_;
    for_each_stack<8>(count, period, Cursor(channels_),
                      [&](auto rows, Index i, Index column, Index channel, auto lanes) {
                        const auto terms = terms_for(channel);
                        auto [first_sum, second_sum] = terms(i, lanes);
                        RL_UNROLL
                        for (Index row = 1; row < decltype(rows)::value; ++row) {
                          const auto [first_term, second_term] = terms(i + row * period, lanes);
                          first_sum += first_term;
                          second_sum += second_term;
                        }
                        sums.add(column, first_sum, second_sum, lanes);
                      });
  }

  // totals: (2, C)
  void write(float* totals) const {
    clear(totals, 2 * channels_);
    add_to(totals);
  }

  void add_to(float* totals) const {
    for (Index which = 0; which < 2; ++which) {
      float* total = totals + which * channels_;
      for (Index start = 0; start < length_; start += channels_) {
        const float* sums = sums_.data() + which * length_ + start;
        for_each_vector(std::min(channels_, length_ - start), [&](Index i, auto lanes) {
          store(total + i, load(total + i, lanes) + load(sums + i, lanes), lanes);
        });
      }
    }
  }

 private:
  // Whole pixels and, where that stays small, at least eight whole vectors, so that an addition does
  // not wait for the store before it.
  static Index period_for(Index channels) {
    return channels > 8 * kLanes ? channels : round_up(8 * kLanes, common_period(channels));
  }

  Index channels_;
  Index period_;
  Index length_;
  Scratch<> sums_;
};

// The pixels of a pass over memory, cut by shape alone. A task has enough to outweigh its sums.
inline Pieces pixel_spans(const Images& images) {
  const Index floats = std::clamp(images.size() / kTasks, kSpan / 4, 4 * kSpan);
  return Pieces::of(images.pixels(), std::max<Index>(floats / images.channels, 16), kLanes);
}

// Each task's pair of sums per channel, added up in the order of the tasks.
class PartialSums {
 public:
  PartialSums(Index tasks, Index channels)
      : tasks_(tasks), channels_(channels), sums_(tasks * 2 * channels) {}
  [[nodiscard]] float* of(Index task) const { return sums_.data() + task * 2 * channels_; }

  // totals: (2, C)
  void total(double* totals) const {
    std::fill_n(totals, 2 * channels_, 0.0);
    for (Index task = 0; task < tasks_; ++task) {
      const float* sums = of(task);
      for (Index i = 0; i < 2 * channels_; ++i) totals[i] += sums[i];
    }
  }

 private:
  Index tasks_;
  Index channels_;
  Buffer sums_;
};

}  // namespace rl::RL_ISA
