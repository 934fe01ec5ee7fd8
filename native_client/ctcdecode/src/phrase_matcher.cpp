#include "phrase_matcher.h"

#include <algorithm>
#include <numeric>

namespace ctc {

PhraseMatcher::PhraseMatcher(const std::map<std::string, double>& boosts)
    : nodes_{{kRoot, kRoot, 0}} {
  keys_.add(key_of(kNone, 0));
  std::vector<uint32_t> depths{0};
  for (const auto& [phrase, boost] : boosts) {
    if (phrase.empty()) continue;
    const size_t unpaid = phrase[0] == ' ';
    uint32_t node = kRoot;
    for (size_t depth = 1; depth <= phrase.size(); ++depth) {
      const auto byte = static_cast<uint8_t>(phrase[depth - 1]);
      if (child(node, byte) == kNone) {
        keys_.add(key_of(node, byte));
        nodes_.push_back({node, kRoot, byte});
        depths.push_back(static_cast<uint32_t>(depth));
      }
      Node& next = nodes_[node = child(node, byte)];
      if (boost <= 0 || depth <= unpaid) continue;
      next.is_wanted = true;
      if (depth == phrase.size()) continue;
      next.advance = std::max(next.advance, boost * (depth - unpaid) / (phrase.size() - unpaid));
    }
    nodes_[node].boost = boost;
    end_at_spaces_ &= phrase.back() == ' ';
  }

  // A fallback is shorter than its node, and so is complete by the time that it is needed.
  std::vector<uint32_t> order(nodes_.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](uint32_t a, uint32_t b) { return depths[a] < depths[b]; });
  for (const uint32_t index : order) {
    Node& node = nodes_[index];
    if (depths[index] < 2) continue;
    node.fallback = follow(nodes_[node.parent].fallback, node.last_byte);
    const Node& shorter = nodes_[node.fallback];
    node.boost += shorter.boost;
    node.advance = std::max(node.advance, shorter.advance);
    node.is_wanted |= shorter.is_wanted;
  }
  bound_rises(order);
}

// A byte leads to a child of the node, or to one of its fallback's.
void PhraseMatcher::bound_rises(const std::vector<uint32_t>& by_depth) {
  std::vector<double> best_next(nodes_.size()), best_in_word(nodes_.size());
  for (auto index = by_depth.rbegin(); index != by_depth.rend(); ++index) {
    const Node& node = nodes_[*index];
    best_next[node.parent] = std::max(best_next[node.parent], node.advance + node.boost);
    best_in_word[*index] = std::max(best_in_word[*index], node.advance);
    if (node.parent != kRoot) nodes_[node.parent].next_bytes |= bit_of(node.last_byte);
    if (node.last_byte == ' ') continue;
    best_in_word[node.parent] = std::max(best_in_word[node.parent], best_in_word[*index]);
  }
  for (const uint32_t index : by_depth) {
    Node& node = nodes_[index];
    best_next[index] = std::max(best_next[index], best_next[node.fallback]);
    best_in_word[index] = std::max(best_in_word[index], best_in_word[node.fallback]);
    node.next_bytes |= nodes_[node.fallback].next_bytes;
    if (ignores(index, ' ')) node.next_bytes |= bit_of(' ');
    node.highest_rise = std::max(0.0, best_next[index] - node.advance);
    highest_rise_ = std::max(highest_rise_, node.highest_rise);
  }
  for (const uint32_t index : by_depth) {
    const uint32_t next_word = follow(index, ' ');
    const double after_space = nodes_[next_word].boost + best_in_word[next_word];
    Node& node = nodes_[index];
    node.highest_piece_rise = std::max(best_in_word[index], after_space) - node.advance;
  }
}

uint32_t PhraseMatcher::follow(uint32_t node, uint8_t byte) const {
  for (;; node = nodes_[node].fallback) {
    if (const uint32_t next = child(node, byte); next != kNone) return next;
    if (node == kRoot) return kRoot;
  }
}

}  // namespace ctc
