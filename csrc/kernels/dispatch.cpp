// Chooses an instruction set. This file is compiled once, for the baseline.
#include <atomic>
#include <cstdlib>
#include <stdexcept>
#include <string>

#include "kernels/api.h"
#include "runtime/cpu.h"

// The build defines RL_EACH_SET as RL_SET(sse2) RL_SET(avx2) and so on.
#define RL_SET(name)          \
  namespace rl::name {        \
  extern const Kernels table; \
  }
RL_EACH_SET
#undef RL_SET

namespace rl {
namespace {

const Kernels* find_kernels(std::string_view instruction_set) {
  std::string names;
  for (const Kernels* table : available_kernels()) {
    if (table->instruction_set == instruction_set) return table;
    names.append(names.empty() ? "" : ", ").append(table->instruction_set);
  }
  throw std::invalid_argument("RUSHLIGHT_ISA: no instruction set '" + std::string(instruction_set) +
                              "' on this machine; choose from " + names);
}

std::atomic<const Kernels*>& chosen() {
  static std::atomic<const Kernels*> table = [] {
    const char* forced = std::getenv("RUSHLIGHT_ISA");
    return forced != nullptr && *forced != '\0' ? find_kernels(forced) : available_kernels().back();
  }();
  return table;
}

}  // namespace

std::vector<const Kernels*> available_kernels() {
#define RL_SET(name) &name::table,
  std::vector<const Kernels*> tables = {RL_EACH_SET};
  std::erase_if(tables, [](const Kernels* table) { return !cpu_supports(table->instruction_set); });
  return tables;
}

const Kernels& kernels() { return *chosen(); }

void use_kernels(std::string_view instruction_set) { chosen() = find_kernels(instruction_set); }

}  // namespace rl
