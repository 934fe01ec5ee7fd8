// What a run's plan needs to know of the 8-bit products, before TensorFlow is loaded.
#include <algorithm>
#include <chrono>
#include <vector>

#include "jobs.h"

#define STT_EXPORT extern "C" __attribute__((visibility("default")))

STT_EXPORT int stt_has_fast_8_bit_products() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
  return 0;
#endif
}

STT_EXPORT double stt_8_bit_operations_a_second(int threads) {
  constexpr int64_t kRows = 600, kDepth = 1024, kColumns = 4096;
  const std::vector<float> left(kRows * kDepth, 1.f), scales(kColumns, 1.f);
  const std::vector<int32_t> right(kDepth / 4 * kColumns, 1);
  std::vector<float> output(kRows * kColumns), seconds(15);
  for (float& taken : seconds) {
    const auto start = std::chrono::steady_clock::now();
    stt::Run({threads, 16, true},
             stt::QuantizedProduct{kRows, kDepth, kColumns, left.data(), right.data(),
                                   scales.data(), scales.data(), output.data()});
    taken = std::chrono::duration<float>(std::chrono::steady_clock::now() - start).count();
  }
  std::sort(seconds.begin(), seconds.end());
  return 2. * kRows * kDepth * kColumns / seconds[seconds.size() / 2];
}
