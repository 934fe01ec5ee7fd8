// The words that may be written: a deterministic automaton in OpenFst's ConstFst layout.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "bytes.h"
#include "key_table.h"
#include "symbol_set.h"

namespace ctc {

using Spelling = std::vector<Symbol>;

class Lexicon {
 public:
  struct State {
    float final_weight;
    uint32_t first_arc, arc_count, input_epsilons, output_epsilons;
  };
  struct Arc {
    Symbol symbol, output_symbol;
    float weight;
    uint32_t target;
  };
  static_assert(sizeof(State) == 20 && sizeof(Arc) == 16, "These are the records of the file.");

  // Checks every state and arc, so that the search need not.
  Lexicon(Bytes states, Bytes arcs, uint64_t start);

  uint32_t start() const { return start_; }
  Symbol highest_symbol() const { return highest_symbol_; }
  SymbolSet symbols(uint32_t index) const { return symbol_sets_[index]; }

  // The target of the arc for `symbol`, or kNone.
  uint32_t follow(uint32_t index, Symbol symbol) const {
    const State from = state(index);
    uint32_t at = from.first_arc;
    if (highest_symbol_ < kSymbolBits) {
      if (symbol >= kSymbolBits || !(symbols(index) & set_of(symbol))) return kNone;
      return arc(at + size_of(symbols(index) & (set_of(symbol) - 1))).target;
    }
    if (from.arc_count == 0) return kNone;
    for (uint32_t span = from.arc_count; span > 1; span -= span / 2) {
      at += arc(at + span / 2).symbol <= symbol ? span / 2 : 0;
    }
    return arc(at).symbol == symbol ? arc(at).target : kNone;
  }

  // The end of one entry is the start of the next.
  uint32_t restart_if_final(uint32_t index) const { return is_final(index) ? start_ : index; }

  bool is_final(uint32_t index) const { return state(index).final_weight == 0; }

  // In order, until `most_symbols` have been passed. Longer entries than `longest` are left out.
  void for_each_entry(size_t most_symbols, size_t longest,
                      const std::function<void(const Spelling&)>& visit) const;

  // Entries found by `walks` seeded random walks, which favour rare symbols.
  std::vector<Spelling> sample(int walks) const;

 private:
  State state(uint32_t index) const { return load<State>(states_.data + sizeof(State) * index); }
  Arc arc(uint32_t index) const { return load<Arc>(arcs_.data + sizeof(Arc) * index); }

  Bytes states_, arcs_;
  uint32_t start_;
  Symbol highest_symbol_ = 0;
  std::vector<SymbolSet> symbol_sets_;
};

// The state and arc tables of the minimal automaton for `entries`. It starts at state 0.
std::pair<std::vector<Lexicon::State>, std::vector<Lexicon::Arc>> build_lexicon(
    std::vector<Spelling> entries);

}  // namespace ctc
