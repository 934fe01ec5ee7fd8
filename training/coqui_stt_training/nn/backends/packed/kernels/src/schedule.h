// Runs a chain of dependent stages on several threads.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <new>
#include <system_error>
#include <thread>
#include <vector>

namespace stt {

// Calls run(stage, task) for every pair. A stage starts once the one before is complete.
// Tasks are claimed, not assigned, so a thread that loses its core holds up one task at most;
// and each has its own outputs, so results do not depend on the number of threads.
inline void RunStages(int64_t stages, int64_t tasks, int threads,
                      const std::function<void(int64_t, int64_t)>& run) {
  constexpr int kSpinsBeforeYield = 4000;
  alignas(64) std::atomic<int64_t> claimed{0};
  alignas(64) std::atomic<int64_t> finished{0};
  std::atomic<bool> out_of_memory{false};
  auto work = [&] {
    for (int64_t ticket; (ticket = claimed.fetch_add(1)) < stages * tasks;) {
      const int64_t stage = ticket / tasks;
      for (int spins = 0; finished.load(std::memory_order_acquire) < stage * tasks; ++spins) {
        if (spins > kSpinsBeforeYield) std::this_thread::yield();
      }
      try {
        run(stage, ticket % tasks);
      } catch (const std::bad_alloc&) {
        out_of_memory = true;
      }
      finished.fetch_add(1, std::memory_order_release);
    }
  };
  std::vector<std::thread> helpers;
  helpers.reserve(threads);
  try {
    for (int i = 1; i < threads && i < tasks; ++i) helpers.emplace_back(work);
  } catch (const std::system_error&) {
    // Out of threads: the ones that started do all the work.
  }
  work();
  for (std::thread& helper : helpers) helper.join();
  if (out_of_memory) throw std::bad_alloc();
}

}  // namespace stt
