// The kernels behind general tensor operations. The steps of a formula that NumPy supplies are not timed
// here.
#include "harness.h"

namespace rl::bench {
namespace {

constexpr Index kCount = Index{1} << 20;

Strided floats(float* data, const PerAxis& strides) {
  return {reinterpret_cast<char*>(data), Element::kFloat32, strides};
}

void add_formulas(Index columns) {
  const Index rows = kCount / columns;
  add("formula/repeat_column/" + shape_name({rows, columns}), [=](Workload& work) -> Call {
    const Strided column = floats(work.input(rows), {0, sizeof(float)});
    const Strided result = floats(work.output(kCount), {sizeof(float), columns * Index{sizeof(float)}});
    return [=] { kernels().evaluate({2, {columns, rows}, {&column, 1}, {}, result}); };
  });
  add("formula/divide_by_column/" + shape_name({rows, columns}), [=](Workload& work) -> Call {
    const PerAxis dense{sizeof(float), columns * Index{sizeof(float)}};
    const std::array inputs = {floats(work.input(kCount), dense),
                               floats(work.input(rows), {0, sizeof(float)})};
    const Strided result = floats(work.output(kCount), dense);
    const Step step{.kind = Step::kDivide, .argument_count = 2, .arguments = {0, 1}};
    return [=] { kernels().evaluate({2, {columns, rows}, inputs, {&step, 1}, result}); };
  });
  add("join/" + shape_name({rows, columns}), [=](Workload& work) -> Call {
    const Index half = columns / 2 * Index{sizeof(float)};
    const auto part = [&](Index start) {
      return Join::Part{reinterpret_cast<const char*>(work.input(kCount / 2)), {start, start + half}};
    };
    const std::array parts = {part(0), part(half)};
    char* result = reinterpret_cast<char*>(work.output(kCount));
    return [=] { kernels().join({parts, rows, result}); };
  });
}

void add_lines(const Lines& lines) {
  const std::string shape = shape_name({lines.outer, lines.length, lines.inner});
  for (const auto& [name, kind] : {std::pair{"sum/", Reduce::kSum}, {"amax/", Reduce::kLargest}}) {
    add(name + shape, [=, kind = kind](Workload& work) -> Call {
      const Reduce args{kind, lines, work.input(kCount), work.output(kCount / lines.length)};
      return [=] { kernels().reduce(args); };
    });
  }
  add("running_sum/" + shape, [=](Workload& work) -> Call {
    const float* source = work.input(kCount);
    float* result = work.output(kCount);
    return [=] { kernels().running_sum(lines, source, result); };
  });
  for (const auto& [name, count] : {std::pair{"argmax/", Index{1}}, {"argsort/", lines.length}}) {
    add(name + shape, [=, count = count](Workload& work) -> Call {
      auto* result = reinterpret_cast<std::int64_t*>(work.output(2 * count * kCount / lines.length));
      const Rank args{lines, work.input(kCount), true, count, result};
      return [=] { kernels().rank(args); };
    });
  }
}

void add_take(Index columns, bool backward) {
  const Index rows = kCount / columns;
  add("take_rows/" + shape_name({rows, columns}) + (backward ? "/backward" : "/forward"),
      [=](Workload& work) -> Call {
        const float* from = work.input(kCount);
        float* to = backward ? work.updated(kCount) : work.output(kCount);
        std::vector<std::int64_t> order(rows);
        kernels().permutation(1, order);
        return [=] {
          const Take args{{1, rows, columns}, sizeof(float), order.data(), rows, true};
          if (backward) {
            kernels().take_backward(args, from, to);
          } else {
            kernels().take(args, from, to);
          }
        };
      });
}

void add_random() {
  for (const auto& [name, distribution] :
       {std::pair{"uniform/", Distribution::kUniform}, {"normal/", Distribution::kNormal}}) {
    add(name + shape_name({kCount}), [distribution = distribution](Workload& work) -> Call {
      const std::span<float> result(work.output(kCount), kCount);
      return [=] { kernels().draw(distribution, 1, result); };
    });
  }
  add("permutation/" + shape_name({kCount}), [](Workload& work) -> Call {
    const std::span<std::int64_t> result(reinterpret_cast<std::int64_t*>(work.output(2 * kCount)), kCount);
    return [=] { kernels().permutation(1, result); };
  });
}

}  // namespace

void add_array_cases() {
  for (const Index columns : {8, 1024}) {
    add_formulas(columns);
    add_lines({kCount / columns, columns, 1});
    add_take(columns, false);
    add_take(columns, true);
  }
  add_lines({1, 1024, 1024});
  add_random();
}

}  // namespace rl::bench
