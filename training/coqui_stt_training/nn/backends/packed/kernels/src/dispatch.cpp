// Compiles the kernels for each instruction set, and picks one when they run.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <vector>

#ifdef __x86_64__
#include <immintrin.h>
#endif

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

// Older compilers cannot ask whether the CPU has it.
#if defined(__x86_64__) && (__GNUC__ >= 11 || __clang_major__ >= 19)
#define STT_HAS_AVX_VNNI
#endif

namespace stt {
namespace {

namespace portable {
constexpr int kLanes = 4, kTileRows = 6;
#include "kernels.inc"
namespace bytes {
constexpr int kRows = 4, kVectors = 2, kLargest = 127;
inline IntVec Dot(IntVec sums, IntVec weights, IntVec values) {
  for (int shift : {0, 8, 16, 24})
    sums += (weights >> shift & 255) * ((IntVec)((BitsVec)values << (24 - shift)) >> 24);
  return sums;
}
#include "quantized_product.inc"
}  // namespace bytes
}  // namespace portable

#ifdef __x86_64__
STT_BEGIN_TARGET("avx2,fma")
namespace avx2 {
constexpr int kLanes = 8, kTileRows = 6;
#include "kernels.inc"
namespace bytes {
// Without VNNI, pairs of products are summed in 16 bits, which values of 7 bits cannot overflow.
constexpr int kRows = 4, kVectors = 2, kLargest = 64;
inline IntVec Dot(IntVec sums, IntVec weights, IntVec values) {
  const __m256i pairs = _mm256_maddubs_epi16((__m256i)weights, (__m256i)values);
  return sums + (IntVec)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}
#include "quantized_product.inc"
}  // namespace bytes
}  // namespace avx2
STT_END_TARGET

#ifdef STT_HAS_AVX_VNNI
STT_BEGIN_TARGET("avx2,fma,avxvnni")
namespace avx2::vnni {
constexpr int kRows = 6, kVectors = 2, kLargest = 127;
inline IntVec Dot(IntVec sums, IntVec weights, IntVec values) {
  return (IntVec)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)weights, (__m256i)values);
}
#include "quantized_product.inc"
}  // namespace avx2::vnni
STT_END_TARGET
#endif

STT_BEGIN_TARGET("avx512f,fma")
namespace avx512 {
constexpr int kLanes = 16, kTileRows = 8;
#include "kernels.inc"
}  // namespace avx512
STT_END_TARGET

STT_BEGIN_TARGET("avx512f,fma,avx512bw")
namespace avx512::bytes {
constexpr int kRows = 5, kVectors = 4, kLargest = 64;
inline IntVec Dot(IntVec sums, IntVec weights, IntVec values) {
  const __m512i pairs = _mm512_maddubs_epi16((__m512i)weights, (__m512i)values);
  return sums + (IntVec)_mm512_madd_epi16(pairs, _mm512_set1_epi16(1));
}
#include "quantized_product.inc"
}  // namespace avx512::bytes
STT_END_TARGET

STT_BEGIN_TARGET("avx512f,fma,avx512bw,avx512vnni")
namespace avx512::vnni {
constexpr int kRows = 6, kVectors = 4, kLargest = 127;
inline IntVec Dot(IntVec sums, IntVec weights, IntVec values) {
  return (IntVec)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)weights, (__m512i)values);
}
#include "quantized_product.inc"
}  // namespace avx512::vnni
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

void Run(const Machine& machine, const QuantizedProduct& job) {
#ifdef __x86_64__
  if (machine.widest_vector >= 16 && __builtin_cpu_supports("avx512bw")) {
    if (machine.may_use_vnni && __builtin_cpu_supports("avx512vnni"))
      return avx512::vnni::Run(machine, job);
    return avx512::bytes::Run(machine, job);
  }
  if (machine.widest_vector >= 8 && __builtin_cpu_supports("avx2") &&
      __builtin_cpu_supports("fma")) {
#ifdef STT_HAS_AVX_VNNI
    if (machine.may_use_vnni && __builtin_cpu_supports("avxvnni"))
      return avx2::vnni::Run(machine, job);
#endif
    return avx2::bytes::Run(machine, job);
  }
#endif
  portable::bytes::Run(machine, job);
}

}  // namespace stt
