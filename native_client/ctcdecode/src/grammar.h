// What may follow a prefix, and what it earns: the lexicon and the language model as one machine.
// The search knows labels only; this is where they become words.
#pragma once

#include <optional>
#include <vector>

#include "history.h"
#include "settings.h"
#include "unit_scorer.h"
#include "word_automaton.h"

namespace ctc {

class Grammar {
 public:
  struct Position {
    Key unit_key;
    uint32_t lexicon_state;  // or that of the word automaton
    uint32_t lm_state;
    uint32_t unit_length;  // the labels since the last complete unit
    uint32_t bytes_due;    // to complete a character
  };

  // `history` is where the text of an open unit is looked up.
  Grammar(const Settings& settings, const History& history);

  Position start() const;

  // `label` must be allowed. The language model's state is that of `from`; see complete_unit.
  template <bool kHasAutomaton>
  void move(const Position& from, uint32_t label, Position& to) {
    if (starts_word(label)) return start_word(from, label, to);
    const bool is_open = !ends_unit(from, label);
    to.unit_key = is_open ? extend_key(from.unit_key, label) : kEmptyKey;
    to.lexicon_state = kHasAutomaton ? arc(from, label).target : follow(from.lexicon_state, label);
    to.lm_state = from.lm_state;
    to.unit_length = is_open ? from.unit_length + 1 : 0;
    to.bytes_due = settings_.character_units ? bytes_due_after(from, label) : 0;
  }

  SymbolSet next_symbols(const Position& from) const {
    if (!lexicon_) return ~SymbolSet{0};
    const SymbolSet own = lexicon_->symbols(from.lexicon_state);
    return own & space_set_ ? own | word_starts_ : own;
  }
  bool allows(const Position& from, uint32_t label) const;

  bool ends_unit(const Position& from, uint32_t label) const {
    return settings_.character_units ? bytes_due_after(from, label) == 0 : ends_word(label);
  }
  bool ends_word(uint32_t label) const {
    return label == space_ || starts_word(label);
  }
  bool has_word_starts() const { return word_starts_ != 0; }

  // `label` must end a unit. `tip` is the prefix's node in the history.
  Step complete_unit(const Position& from, uint32_t tip, uint32_t label);

  // With an open vocabulary or hot phrases any label may earn or cost, and these four apply.
  WordAutomaton* automaton() { return automaton_ ? &*automaton_ : nullptr; }
  const WordAutomaton::Bounds& bounds(const Position& from) const {
    return automaton_->bounds(from.lexicon_state);
  }
  double highest_gain(const Position& from, uint32_t label) const {
    return automaton_->highest_gain(from.lexicon_state, label);
  }
  // A barred label has a gain of zero.
  Step automaton_step(const Position& from, uint32_t tip, uint32_t label);

  // For the unit that the end of the input leaves open.
  double closing_bonus(const Position& from, uint32_t tip);

  // The blank, if the alphabet has no space.
  uint32_t space() const { return space_; }

  // Upper bounds, which spare most look-ups in the language model.
  double highest_space_gain() const { return highest_space_gain_; }
  double highest_label_gain() const { return highest_label_gain_; }

  UnitScorer& scorer() { return scorer_; }

 private:
  bool starts_word(uint32_t label) const {
    return has_word_starts() && settings_.labels[label].starts_word;
  }
  uint32_t follow(uint32_t state, uint32_t label) const {
    if (!lexicon_) return 0;
    return lexicon_->restart_if_final(lexicon_->follow(state, settings_.labels[label].symbol));
  }
  WordAutomaton::Arc arc(const Position& from, uint32_t label) {
    return automaton_->follow(from.lexicon_state, label, ends_unit(from, label));
  }
  void start_word(const Position& from, uint32_t label, Position& to);
  uint32_t bytes_due_after(const Position& from, uint32_t label) const;
  Step score_unit(const Position& from, uint32_t tip, uint32_t last_label);

  const Settings& settings_;
  const History& history_;
  std::optional<WordAutomaton> automaton_;
  const Lexicon* lexicon_;  // null if the automaton has it
  UnitScorer scorer_;
  uint32_t space_;
  SymbolSet space_set_, word_starts_ = 0;
  double highest_space_gain_, highest_label_gain_;
};

}  // namespace ctc
