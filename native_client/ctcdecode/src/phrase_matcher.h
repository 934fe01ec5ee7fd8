// Hot phrases, as an Aho-Corasick automaton over the bytes of the transcript.
//
// A phrase's boost is advanced byte by byte as it matches, so that the match survives pruning,
// and is taken back if the match fails. Only whole phrases thus change a final score.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "key_table.h"

namespace ctc {

class PhraseMatcher {
 public:
  static constexpr uint32_t kRoot = 0;

  struct Node {
    uint32_t parent, fallback;  // the longest proper end of its text that starts a phrase
    uint8_t last_byte;
    bool is_wanted = false;  // it is past the start of a phrase with a positive boost
    double advance = 0;      // paid for phrases that are not complete yet
    double boost = 0;        // of all phrases that end here
    double highest_rise = 0;        // that one byte can earn
    double highest_piece_rise = 0;  // that a space and the start of a word can
    uint64_t next_bytes = 0;        // those that may go on with an open phrase, by bit_of
  };

  // A space at either end of a phrase is a word boundary.
  explicit PhraseMatcher(const std::map<std::string, double>& boosts);

  // The transcript starts as if after a space.
  uint32_t start() const { return follow(kRoot, ' '); }

  // A run of spaces counts as one.
  bool ignores(uint32_t node, uint8_t byte) const {
    return byte == ' ' && nodes_[node].last_byte == ' ';
  }
  uint32_t follow(uint32_t node, uint8_t byte) const;

  // An upper bound on what a label of so many bytes can earn from `node` on. Only the first of
  // them may be a space.
  double highest_rise(uint32_t node, size_t bytes) const {
    if (bytes == 1) return nodes_[node].highest_rise;
    return end_at_spaces_ ? nodes_[node].highest_piece_rise
                          : highest_rise_ * static_cast<double>(bytes);
  }
  static uint64_t bit_of(uint8_t byte) { return uint64_t{1} << byte % 64; }
  const Node& operator[](uint32_t node) const { return nodes_[node]; }

 private:
  void bound_rises(const std::vector<uint32_t>& by_depth);
  uint32_t child(uint32_t node, uint8_t byte) const { return keys_.find(key_of(node, byte)); }
  static Key key_of(uint32_t node, uint8_t byte) {
    return extend_key(kEmptyKey, uint64_t{node} << 8 | byte);
  }

  std::vector<Node> nodes_;
  KeyTable keys_;
  double highest_rise_ = 0;
  bool end_at_spaces_ = true;
};

}  // namespace ctc
