#include "batch.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <future>
#include <numeric>
#include <system_error>

namespace ctc {
namespace {

constexpr size_t kFramesBetweenPolls = 16;

}  // namespace

std::vector<std::vector<Result>> decode_batch(const std::shared_ptr<const Settings>& settings,
                                              const std::vector<Utterance>& utterances,
                                              size_t result_count, size_t thread_count,
                                              const std::function<void()>& poll) {
  // Longest first, so that the threads finish together.
  std::vector<size_t> queue(utterances.size());
  std::iota(queue.begin(), queue.end(), 0);
  std::sort(queue.begin(), queue.end(), [&](size_t a, size_t b) {
    return utterances[a].frame_count > utterances[b].frame_count;
  });

  const size_t class_count = settings->labels.size();
  std::vector<std::vector<Result>> results(utterances.size());
  std::atomic<size_t> taken{0};
  std::atomic<bool> failed{false};
  std::exception_ptr failure;
  std::vector<std::future<void>> helpers;
  const auto work = [&](bool is_caller) {
    try {
      BeamSearch search(settings);
      for (size_t turn = taken++; turn < queue.size(); turn = taken++) {
        const auto [probabilities, frame_count] = utterances[queue[turn]];
        check_probabilities(probabilities, frame_count, class_count);
        search.restart();
        for (size_t done = 0; done < frame_count; done += kFramesBetweenPolls) {
          if (failed) return;
          if (is_caller) poll();
          search.advance(probabilities + done * class_count,
                         std::min(kFramesBetweenPolls, frame_count - done));
        }
        results[queue[turn]] = search.results(result_count);
      }
      if (!is_caller) return;
      for (const auto& helper : helpers) {
        while (helper.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) poll();
      }
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  };

  thread_count = std::min(thread_count, utterances.size());
  helpers.reserve(thread_count);
  try {
    while (helpers.size() + 1 < thread_count) {
      helpers.push_back(std::async(std::launch::async, work, false));
    }
  } catch (const std::system_error&) {
    // The system has no more threads to give. Those that started share the work.
  }
  work(true);
  for (const auto& helper : helpers) helper.wait();
  if (failure) std::rethrow_exception(failure);
  return results;
}

}  // namespace ctc
