// Compiles the kernels for each instruction set, and picks one when they run.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <vector>

#include "jobs.h"
#include "schedule.h"
#include "traversal.h"

#define STT_PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define STT_BEGIN_TARGET(name) \
  STT_PRAGMA(clang attribute push(__attribute__((target(name))), apply_to = function))
#define STT_END_TARGET STT_PRAGMA(clang attribute pop)
#else
#define STT_BEGIN_TARGET(name) STT_PRAGMA(GCC push_options) STT_PRAGMA(GCC target(name))
#define STT_END_TARGET STT_PRAGMA(GCC pop_options)
#endif

namespace stt {
namespace {

namespace portable {
constexpr int kLanes = 4, kTileRows = 6;
#include "kernels.inc"
}  // namespace portable

#ifdef __x86_64__
STT_BEGIN_TARGET("avx2,fma")
namespace avx2 {
constexpr int kLanes = 8, kTileRows = 6;
#include "kernels.inc"
}  // namespace avx2
STT_END_TARGET

STT_BEGIN_TARGET("avx512f,fma")
namespace avx512 {
constexpr int kLanes = 16, kTileRows = 8;
#include "kernels.inc"
}  // namespace avx512
STT_END_TARGET
#endif

}  // namespace

void Run(const Machine& machine, const Job& job) {
  auto run = [&](const auto& work) {
#ifdef __x86_64__
    if (machine.widest_vector >= 16 && __builtin_cpu_supports("avx512f"))
      return avx512::Run(machine, work);
    if (machine.widest_vector >= 8 && __builtin_cpu_supports("avx2") &&
        __builtin_cpu_supports("fma")) {
      return avx2::Run(machine, work);
    }
#endif
    portable::Run(machine, work);
  };
  std::visit(run, job);
}

}  // namespace stt
