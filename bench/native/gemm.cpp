// Matrix products, named by M x K x N, beside OpenBLAS and the textbook loop.
#include <cblas.h>

#include "harness.h"

namespace rl::bench {
namespace {

// A linear layer reads its weight transposed going forward, and its gradient so for the weight's.
enum class Transposed : std::uint8_t { kNeither, kA, kB };

struct Product {
  const char* name;
  Index rows, depth, columns;
  Transposed transposed = Transposed::kNeither;
};

constexpr Product kProducts[] = {
    {"square", 64, 64, 64},
    {"square", 512, 512, 512},
    {"linear", 128, 784, 512, Transposed::kB},
    {"linear_weight_grad", 512, 128, 784, Transposed::kA},
    {"few_columns", 256, 512, 10, Transposed::kB},
    {"few_rows", 8, 1024, 1024, Transposed::kB},
    {"shallow", 4096, 16, 64},
    {"matrix_vector", 256, 4096, 1, Transposed::kB},
    {"vector_matrix", 1, 256, 4096},
    {"one_sample", 1, 784, 512, Transposed::kB},
};

Matrix random_matrix(Workload& work, Index rows, Index columns, bool transposed) {
  const float* data = work.input(rows * columns);
  return transposed ? Matrix{data, rows, columns, 1, rows} : Matrix{data, rows, columns, columns, 1};
}

void rushlight_gemm(const Gemm& args) { kernels().gemm(args); }

void openblas_gemm(const Gemm& args) {
  const auto narrow = [](Index size) { return static_cast<blasint>(size); };
  const auto order = [](const Matrix& m) { return m.row_stride == m.columns ? CblasNoTrans : CblasTrans; };
  const auto stride = [&](const Matrix& m) { return narrow(order(m) == CblasTrans ? m.rows : m.columns); };
  const Matrix& a = args.a;
  const Matrix& b = args.b;
  cblas_sgemm(CblasRowMajor, order(a), order(b), narrow(a.rows), narrow(b.columns), narrow(a.columns), 1,
              a.data, stride(a), b.data, stride(b), 0, args.result, narrow(b.columns));
}

void naive_gemm(const Gemm& args) {
  for (Index row = 0; row < args.a.rows; ++row) {
    for (Index column = 0; column < args.b.columns; ++column) {
      float sum = 0;
      for (Index k = 0; k < args.a.columns; ++k) sum += *args.a.at(row, k) * *args.b.at(k, column);
      args.result[row * args.b.columns + column] = sum;
    }
  }
}

void add_product(const Product& p, const char* variant, void (*multiply)(const Gemm&), Library library) {
  const auto setup = [=](Workload& work) -> Call {
    work.flops = 2 * p.rows * p.depth * p.columns;
    const Gemm args{random_matrix(work, p.rows, p.depth, p.transposed == Transposed::kA),
                    random_matrix(work, p.depth, p.columns, p.transposed == Transposed::kB),
                    work.output(p.rows * p.columns)};
    return [=] { multiply(args); };
  };
  add(std::string("gemm/") + p.name + "/" + shape_name({p.rows, p.depth, p.columns}) + "/" + variant, setup,
      library);
}

}  // namespace

void add_gemm_cases() {
  for (const Product& product : kProducts) {
    add_product(product, "rushlight", rushlight_gemm, Library::kRushlight);
    add_product(product, "openblas", openblas_gemm, Library::kOpenBlas);
    add_product(product, "naive", naive_gemm, Library::kNaive);
  }
}

}  // namespace rl::bench
