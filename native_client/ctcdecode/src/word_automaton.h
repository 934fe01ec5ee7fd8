// The dictionary, the spelling model and the hot phrases as one automaton over labels, for searches
// that may leave the dictionary. Its states and arcs are made when a prefix first needs them.
#pragma once

#include <vector>

#include "settings.h"
#include "unit_scorer.h"

namespace ctc {

class WordAutomaton {
 public:
  static constexpr uint32_t kStart = 0;

  struct Arc {
    double bonus, gain;
    uint32_t target;    // kNone if the label is barred
    bool ends_unknown;  // it completes a unit that neither the dictionary nor a hot phrase has
  };

  // Upper bounds on the gains of a state's arcs, which spare making most of them.
  struct Bounds {
    SymbolSet favoured;  // these stay in the dictionary
    double favoured_gain, other_gain;
    uint64_t phrase_bytes;  // a label that starts with another byte drops every open phrase
  };

  explicit WordAutomaton(const Settings& settings);

  Arc follow(uint32_t state, uint32_t label, bool ends_unit) {
    const Key key = extend_key(kEmptyKey, uint64_t{state} << 32 | label);
    if (const uint32_t made = arc_keys_.find(key); made != kNone) return arcs_[made];
    arcs_.push_back(make_arc(states_[state], settings_.labels[label], ends_unit));
    arc_keys_.add(key);
    return arcs_.back();
  }

  // For the end of the input. It has no target if a closed dictionary is left with a fragment.
  Arc close(uint32_t state) const;

  const Bounds& bounds(uint32_t state) const { return bounds_[state]; }

  // Tighter than the state's bounds, which matters with a thousand sub-word pieces.
  double highest_gain(uint32_t state, uint32_t label) const {
    const Bounds& bounds = bounds_[state];
    const auto [first_byte, gain] = fresh_starts_[label];
    return bounds.phrase_bytes & first_byte ? bounds.favoured_gain : gain;
  }

  bool is_full() const { return arcs_.size() >= kCachedArcs; }

  // Forgets all but the states in use, which are renumbered.
  void shrink(const std::vector<uint32_t*>& states_in_use);

 private:
  static constexpr size_t kCachedArcs = 1 << 18;

  struct State {
    double unpaid;  // the spelling of the open unit, which is due if it turns out unknown
    uint32_t lexicon_state;  // kNone once the unit has left the dictionary
    SpellingModel::Context spelling;
    uint32_t phrase;
    bool is_listed;  // the open unit has followed a hot phrase from its start
    bool is_open;

    bool is_unknown() const { return lexicon_state == kNone && !is_listed; }
  };

  struct FreshStart {
    uint64_t first_byte;
    double gain;  // of the label where no phrase is open
  };

  FreshStart fresh_start(const Label& label) const;
  State at_unit_start(uint32_t phrase) const;
  Arc make_arc(State state, const Label& label, bool ends_unit);
  void read(State& state, const Letter& letter, Arc& arc) const;
  void end_unit(State& state, Arc& arc) const;
  void charge_if_unknown(State& state, Arc& arc) const;
  Bounds bounds_of(const State& state) const;
  uint32_t number_of(const State& state);

  const Settings& settings_;
  const Lexicon* lexicon_;
  const SpellingModel* spelling_;
  const PhraseMatcher* phrases_;
  Letter space_{" ", 0};
  size_t longest_label_ = 1;  // in bytes
  bool has_pieces_ = false, allows_idle_spaces_;

  std::vector<FreshStart> fresh_starts_;
  std::vector<State> states_;
  std::vector<Bounds> bounds_;
  std::vector<Arc> arcs_;
  KeyTable state_keys_, arc_keys_;
};

}  // namespace ctc
