#include "grammar.h"

namespace ctc {

Grammar::Grammar(const Settings& settings, const History& history)
    : settings_(settings),
      history_(history),
      lexicon_(settings.spelling || settings.phrases ? nullptr : settings.lexicon.get()),
      scorer_(settings),
      space_(settings.blank),
      highest_space_gain_(gain_of(scorer_.highest_bonus() + settings.space_score)),
      highest_label_gain_(settings.character_units ? gain_of(scorer_.highest_bonus()) : 1) {
  for (uint32_t label = 0; label < settings.labels.size(); ++label) {
    if (settings.labels[label].text == " ") space_ = label;
    if (settings.labels[label].starts_word) word_starts_ |= set_of(settings.labels[label].symbol);
  }
  if (settings.spelling || settings.phrases) automaton_.emplace(settings);
  space_set_ = set_of(settings.labels[space_].symbol);
  if (has_word_starts()) highest_label_gain_ = std::max(highest_label_gain_, highest_space_gain_);
}

Grammar::Position Grammar::start() const {
  return {kEmptyKey, lexicon_ ? lexicon_->start() : 0, UnitScorer::kStartState, 0, 0};
}

bool Grammar::allows(const Position& from, uint32_t label) const {
  if (!lexicon_) return true;
  const Label& next = settings_.labels[label];
  if (!next.starts_word) return lexicon_->follow(from.lexicon_state, next.symbol) != kNone;
  return allows(from, space_) && lexicon_->follow(lexicon_->start(), next.symbol) != kNone;
}

// Only the start state has arcs for such pieces. At the end of every word they would be millions.
void Grammar::start_word(const Position& from, uint32_t label, Position& to) {
  const uint32_t state =
      automaton_ ? arc(from, label).target : follow(start().lexicon_state, label);
  to = {extend_key(kEmptyKey, label), state, from.lm_state, 1, 0};
}

Step Grammar::complete_unit(const Position& from, uint32_t tip, uint32_t label) {
  // A word does not include its space.
  const Step step = score_unit(from, tip, settings_.character_units ? label : settings_.blank);
  if (settings_.space_score == 0 || !ends_word(label)) return step;
  return Step(step.bonus + settings_.space_score, step.state);
}

Step Grammar::automaton_step(const Position& from, uint32_t tip, uint32_t label) {
  const WordAutomaton::Arc next = arc(from, label);
  Step step(from.lm_state);
  if (next.target != kNone && ends_unit(from, label)) {
    const bool is_unknown = next.ends_unknown && settings_.language_model;
    step = is_unknown ? scorer_.unknown_step(from.lm_state) : complete_unit(from, tip, label);
    return next.bonus == 0 ? step : Step(step.bonus + next.bonus, step.state);
  }
  step.bonus = next.bonus;
  step.gain = next.gain;
  return step;
}

double Grammar::closing_bonus(const Position& from, uint32_t tip) {
  WordAutomaton::Arc last{0, 1, 0, false};
  if (automaton_) last = automaton_->close(from.lexicon_state);
  if (last.target == kNone ||
      (lexicon_ && from.lexicon_state != lexicon_->start() && !allows(from, space_))) {
    if (!settings_.language_model) return last.bonus + kUnknownLogProbability;
    return last.bonus + settings_.alpha * kUnknownLogProbability + settings_.beta;
  }
  if (last.ends_unknown && settings_.language_model) {
    return last.bonus + scorer_.unknown_step(from.lm_state).bonus;
  }
  return last.bonus + score_unit(from, tip, settings_.blank).bonus;
}

// The first byte of a UTF-8 character tells how many follow.
uint32_t Grammar::bytes_due_after(const Position& from, uint32_t label) const {
  const std::string& text = settings_.labels[label].text;
  if (text.size() != 1) return 0;
  const auto byte = static_cast<uint8_t>(text[0]);
  if ((byte & 0xC0) == 0x80 && from.bytes_due > 0) return from.bytes_due - 1;
  return (byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0);
}

// The unit is what `from` has open, and then `last_label`, for which the blank stands for nothing.
Step Grammar::score_unit(const Position& from, uint32_t tip, uint32_t last_label) {
  if (!settings_.language_model || (last_label == settings_.blank && from.unit_length == 0)) {
    return Step(from.lm_state);
  }
  return scorer_.step(from.lm_state, extend_key(from.unit_key, last_label), [&] {
    const std::string& last = settings_.labels[last_label].text;
    std::string unit(last.rbegin(), last.rend());
    for (uint32_t i = 0; i < from.unit_length; ++i, tip = history_[tip].previous) {
      const Label& label = settings_.labels[history_[tip].label];
      for (size_t at = label.text.size(); at-- > label.starts_word;) unit += label.text[at];
    }
    std::reverse(unit.begin(), unit.end());
    return unit;
  });
}

}  // namespace ctc
