#include "lexicon.h"

#include <algorithm>
#include <random>

namespace ctc {
namespace {

// A damaged automaton may have a cycle.
constexpr size_t kLongestSample = 200;

void require(bool condition, const char* fault) {
  if (!condition) throw FormatError(std::string("is damaged: its dictionary ") + fault);
}

}  // namespace

Lexicon::Lexicon(Bytes states, Bytes arcs, uint64_t start)
    : states_(std::move(states)), arcs_(std::move(arcs)), start_(static_cast<uint32_t>(start)) {
  const uint64_t state_count = states_.size / sizeof(State), arc_count = arcs_.size / sizeof(Arc);
  require(state_count < kNone && arc_count < kNone, "is too large");
  require(start < state_count, "has no start state");
  symbol_sets_.resize(state_count);
  uint64_t arcs_left = arc_count;
  for (uint32_t index = 0; index < state_count; ++index) {
    const State from = state(index);
    require(from.arc_count <= arcs_left && from.first_arc <= arc_count - from.arc_count,
            "has arcs outside the file");
    arcs_left -= from.arc_count;
    Symbol previous = 0;
    for (uint32_t i = 0; i < from.arc_count; ++i) {
      const Arc next = arc(from.first_arc + i);
      require(next.symbol > previous, "has arcs out of order");
      require(next.target < state_count, "has an arc that leads nowhere");
      previous = next.symbol;
      symbol_sets_[index] |= set_of(next.symbol);
    }
    highest_symbol_ = std::max(highest_symbol_, previous);
  }
}

void Lexicon::for_each_entry(size_t most_symbols, size_t longest,
                             const std::function<void(const Spelling&)>& visit) const {
  Spelling entry;
  size_t passed = 0;
  const std::function<void(State)> descend = [&](State from) {
    for (uint32_t i = 0; i < from.arc_count && ++passed < most_symbols; ++i) {
      const Arc next = arc(from.first_arc + i);
      entry.push_back(next.symbol);
      if (is_final(next.target)) {
        visit(entry);
        passed += entry.size();
      } else if (entry.size() < longest) {
        descend(state(next.target));
      }
      entry.pop_back();
    }
  };
  descend(state(start_));
}

std::vector<Spelling> Lexicon::sample(int walks) const {
  std::minstd_rand random;
  std::vector<Spelling> entries;
  for (int walk = 0; walk < walks; ++walk) {
    Spelling entry;
    for (State at = state(start_); at.arc_count > 0 && entry.size() < kLongestSample;) {
      const Arc next = arc(at.first_arc + static_cast<uint32_t>(random() % at.arc_count));
      entry.push_back(next.symbol);
      if (is_final(next.target)) {
        entries.push_back(entry);
        break;
      }
      at = state(next.target);
    }
  }
  return entries;
}

}  // namespace ctc
