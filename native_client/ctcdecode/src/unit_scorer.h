// The bonus for completing a unit (a word, or a character), with a cache in front of the model.
//
// A prefix carries only the number of its language-model state. Prefixes whose pasts the model
// cannot tell apart share a state, and so share the cached steps that leave it.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "key_table.h"
#include "settings.h"

namespace ctc {

// In place of ln P while a unit that the model lacks is among the last `order`.
constexpr double kUnknownLogProbability = -1000;

// ln P(last of `units` | the others), by the same rule as in the search.
double log_probability(const LanguageModel& model, const std::vector<std::string>& units,
                       bool from_sentence_start);

// A weight cannot hold the whole penalty of an unknown word. The search multiplies by a part that
// settles any contest in the beam, and adds the rest to the confidence.
inline double applied_part(double bonus) { return std::clamp(bonus, -100.0, 100.0); }
inline double gain_of(double bonus) { return std::exp(applied_part(bonus)); }

// What a label earns, and the language-model state after it.
struct Step {
  explicit Step(uint32_t next) : bonus(0), gain(1), state(next) {}
  Step(double earned, uint32_t next) : bonus(earned), gain(gain_of(earned)), state(next) {}

  double bonus, gain;
  uint32_t state;
};

class UnitScorer {
 public:
  static constexpr uint32_t kStartState = 0;

  explicit UnitScorer(const Settings& settings);

  // `spell` gives the text of the unit. It is called only if the step is not cached.
  template <typename Spell>
  Step step(uint32_t state, Key unit, Spell spell) {
    const Key key = extend_key(unit, state);
    if (const uint32_t cached = step_keys_.find(key); cached != kNone) return steps_[cached];
    steps_.push_back(compute(state, spell()));
    step_keys_.add(key);
    return steps_.back();
  }

  // For a unit outside the dictionary. Its own probability is the spelling model's to give.
  Step unknown_step(uint32_t state) {
    return step(state, ~kEmptyKey, [] { return std::string(); });
  }

  double highest_bonus() const { return highest_bonus_; }

  bool is_full() const { return steps_.size() >= kCachedSteps; }

  // Empties the cache but for the states in use, which are renumbered.
  void shrink(const std::vector<uint32_t*>& states_in_use);

 private:
  static constexpr size_t kCachedSteps = 1 << 16;

  struct State {
    Context context;
    int units_until_known = 0;
  };

  Step compute(uint32_t from, const std::string& unit);
  double log_probability_of_unknown(Context& context, bool is_listed) const;
  uint32_t number_of(const State& state);

  const Settings& settings_;
  double highest_bonus_ = 0;
  std::vector<State> states_;
  KeyTable state_keys_;
  std::vector<Step> steps_;
  KeyTable step_keys_;
};

}  // namespace ctc
