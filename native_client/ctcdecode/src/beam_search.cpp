// Which prefixes pass a test is close to random, so a branch on it would be mispredicted often.
// The loops here instead write every position to a list, and advance it by the test's result.
#include "beam_search.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

namespace ctc {
namespace {

constexpr float kLeadingSilence = 0.999f;
// Keeps a weight that only decays from becoming subnormal, which is slow.
constexpr double kNegligible = 1e-250;

}  // namespace

BeamSearch::BeamSearch(std::shared_ptr<const Settings> settings)
    : shared_settings_(std::move(settings)),
      settings_(*shared_settings_),
      frame_(settings_),
      grammar_(settings_, history_),
      cutoffs_(std::min(settings_.smallest_beam, settings_.beam_size), settings_.beam_size,
               std::exp(-settings_.beam_threshold)) {
  Symbol highest = settings_.lexicon ? settings_.lexicon->highest_symbol() : 0;
  for (const Label& label : settings_.labels) highest = std::max(highest, label.symbol);
  // A piece that starts a word takes two arcs, so its bit too means only "perhaps".
  symbols_share_bits_ = highest >= kSymbolBits || grammar_.has_word_starts();
  restart();
}

void BeamSearch::restart() {
  const Grammar::Position start = grammar_.start();
  prefixes_.assign(1, {1, grammar_.highest_space_gain(), grammar_.next_symbols(start), kNone,
                       settings_.blank, 0, kAny});
  pasts_.assign(1, {kEmptyKey, 0, start, 0, 0, History::kRoot});
  masses_.assign(1, {1, 1, 0});
  history_.clear();
  best_weight_ = 1;
  log_scale_ = 0;
  frame_index_ = 0;
  heard_speech_ = false;
}

void BeamSearch::advance(const float* probabilities, size_t frame_count) {
  const bool is_greedy = settings_.beam_size == 1 && !settings_.lexicon && !settings_.phrases &&
                         !settings_.language_model && settings_.space_score == 0;
  for (size_t i = 0; i < frame_count; ++i, ++frame_index_) {
    const float* row = probabilities + i * settings_.labels.size();
    heard_speech_ = heard_speech_ || row[settings_.blank] < kLeadingSilence;
    if (!heard_speech_) continue;
    if (is_greedy) {
      follow_best_class(row);
      continue;
    }
    frame_.load(row, 1 / best_weight_);
    log_scale_ += std::log(best_weight_);
    grammar_.automaton() ? search_frame<true>() : search_frame<false>();
    release_memory();
  }
}

template <bool kHasAutomaton>
void BeamSearch::search_frame() {
  carry_prefixes();
  // A label that outweighs the blank goes first, since it lifts the cutoff for all the others.
  if (frame_.leader() != 0) extend_prefixes<kHasAutomaton>(frame_.leader());
  extend_prefixes<kHasAutomaton>(~frame_.leader());
  break_ties();

  const size_t first_new = prefixes_.size();
  masses_.swap(next_masses_);
  append_extensions<kHasAutomaton>();
  update_timesteps();
  remove_losers(first_new);
}

void BeamSearch::follow_best_class(const float* probabilities) {
  uint32_t best = settings_.blank;
  for (uint32_t label = 0; label < settings_.labels.size(); ++label) {
    if (probabilities[label] > probabilities[best] && settings_.labels[label].symbol != 0) {
      best = label;
    }
  }
  log_scale_ += std::log(probabilities[best] + kProbabilityFloor);
  if (best != settings_.blank && best != prefixes_[0].label) {
    pasts_[0].tip = history_.append(pasts_[0].tip, best, frame_index_);
  }
  prefixes_[0].label = best;
}

void BeamSearch::carry_prefixes() {
  const auto size = static_cast<uint32_t>(prefixes_.size());
  const auto merge = [sum = settings_.sum_alignments](double a, double b) {
    return sum ? a + b : std::max(a, b);
  };
  // An orphan's parent is this extra entry, which gives nothing.
  masses_.push_back({0, 0, 0});
  children_.assign(size + 1, 0);
  next_masses_.resize(size);
  weights_.resize(size);
  retimed_.resize(size);
  extensions_.clear();

  const double blank = frame_.blank_weight();
  double best = 0;
  size_t retimed_count = 0;
  for (uint32_t i = 0; i < size; ++i) {
    const Prefix& prefix = prefixes_[i];
    const uint32_t parent = std::min(prefix.parent, size);
    const double last = frame_.weight(prefix.label);
    const double waited = masses_[i][kAny] * blank, repeated = masses_[i][kInLabel] * last;
    const double appended = masses_[parent][prefix.parent_ending] * prefix.gain * last;
    const double labelled = merge(repeated, appended), weight = merge(waited, labelled);
    next_masses_[i] = {weight, waited, labelled + kNegligible};
    weights_[i] = weight;
    best = std::max(best, weight);
    children_[parent] |= set_of(prefix.symbol);
    retimed_[retimed_count] = i;
    retimed_count += appended > std::max(waited, repeated);
  }
  retimed_count_ = retimed_count;
  best_weight_ = best;
  raise_cutoff();

  if (symbols_share_bits_) {
    children_.assign(size, 0);
    keys_.clear(size);
    for (const Past& past : pasts_) keys_.add(past.key);
  }
}

template <bool kHasAutomaton>
void BeamSearch::extend_prefixes(SymbolSet labels) {
  const size_t known = weights_.size();
  chosen_.resize(prefixes_.size());
  wanted_.resize(prefixes_.size());
  const size_t count = kHasAutomaton ? choose_in_automaton(labels) : choose_in_lexicon(labels);

  size_t next_check = known + 2 * size_t{settings_.beam_size};
  for (size_t i = 0; i < count; ++i) {
    frame_.for_each_label(wanted_[i], [&](uint32_t label) {
      kHasAutomaton ? offer_in_automaton(chosen_[i], label) : offer(chosen_[i], label);
    });
    if (weights_.size() >= next_check) {
      raise_cutoff();
      next_check = 2 * weights_.size();
    }
  }
  if (weights_.size() > known) raise_cutoff();
}

// Lists the prefixes that some of `labels` could extend past the cutoff. Returns how many.
inline size_t BeamSearch::choose_in_lexicon(SymbolSet labels) {
  const size_t size = prefixes_.size();
  const SymbolSet space = set_of(settings_.labels[grammar_.space()].symbol);
  const SymbolSet not_space = symbols_share_bits_ ? ~SymbolSet{0} : ~space;
  const double label_factor = grammar_.highest_label_gain() * frame_.scale() / cutoff_;
  const double space_factor = frame_.weight(grammar_.space()) / cutoff_;
  size_t count = 0;
  for (uint32_t i = 0; i < size; ++i) {
    const Prefix& prefix = prefixes_[i];
    const double weight = masses_[i][kAny];
    const SymbolSet strong = (frame_.labels_reaching_one(weight * label_factor) & not_space) |
                             space * (weight * prefix.space_gain * space_factor >= 1);
    const SymbolSet wanted = strong & labels & prefix.next_symbols & ~children_[i];
    chosen_[count] = i;
    wanted_[count] = wanted;
    count += wanted != 0;
  }
  return count;
}

size_t BeamSearch::choose_in_automaton(SymbolSet labels) {
  const SymbolSet space = set_of(settings_.labels[grammar_.space()].symbol);
  const double label_factor = grammar_.highest_label_gain() * frame_.scale() / cutoff_;
  const double space_factor = frame_.weight(grammar_.space()) / cutoff_;
  size_t count = 0;
  for (uint32_t i = 0; i < prefixes_.size(); ++i) {
    const WordAutomaton::Bounds& bounds = grammar_.bounds(pasts_[i].position);
    const double weight = masses_[i][kAny], factor = weight * label_factor;
    const SymbolSet strong =
        (frame_.labels_reaching_one(factor * bounds.favoured_gain) & bounds.favoured) |
        frame_.labels_reaching_one(factor * bounds.other_gain) |
        space * (weight * bounds.favoured_gain * prefixes_[i].space_gain * space_factor >= 1);
    chosen_[count] = i;
    wanted_[count] = strong & labels & ~children_[i];
    count += wanted_[count] != 0;
  }
  return count;
}

void BeamSearch::offer_in_automaton(uint32_t parent, uint32_t label) {
  const Past& past = pasts_[parent];
  const Ending ending = label == prefixes_[parent].label ? kInBlank : kAny;
  const double weight = masses_[parent][ending] * frame_.weight(label);
  const double unit_gain =
      grammar_.ends_word(label) ? prefixes_[parent].space_gain : grammar_.highest_label_gain();
  if (weight * unit_gain * grammar_.highest_gain(past.position, label) < cutoff_) return;
  if (symbols_share_bits_ && keys_.find(extend_key(past.key, label)) != kNone) return;
  const Step step = grammar_.automaton_step(past.position, past.tip, label);
  add_extension(parent, label, weight * step.gain);
}

inline void BeamSearch::offer(uint32_t parent, uint32_t label) {
  Prefix& prefix = prefixes_[parent];
  const Past& past = pasts_[parent];
  double weight = masses_[parent][label == prefix.label ? kInBlank : kAny] * frame_.weight(label);
  if (symbols_share_bits_) {
    const double gain =
        grammar_.ends_word(label) ? prefix.space_gain : grammar_.highest_label_gain();
    if (weight * gain < cutoff_ || !grammar_.allows(past.position, label) ||
        keys_.find(extend_key(past.key, label)) != kNone) {
      return;
    }
  }
  if (grammar_.ends_unit(past.position, label)) {
    const double gain = grammar_.complete_unit(past.position, past.tip, label).gain;
    if (grammar_.ends_word(label)) prefix.space_gain = gain;
    weight *= gain;
  }
  add_extension(parent, label, weight);
}

inline void BeamSearch::add_extension(uint32_t parent, uint32_t label, double weight) {
  if (weight < cutoff_) return;
  Extension& extension = extensions_.emplace_back();
  extension.parent = parent;
  extension.label = label;
  weights_.push_back(weight);
  best_weight_ = std::max(best_weight_, weight);
}

// If more candidates lie exactly at the cutoff than there is room for, the lower labels stay.
void BeamSearch::break_ties() {
  if (weights_.size() <= settings_.beam_size) return;
  size_t count = 0;
  for (const double weight : weights_) count += weight >= cutoff_;
  if (count <= settings_.beam_size) return;
  std::vector<std::pair<uint32_t, size_t>> tied;
  for (size_t i = 0, carried = prefixes_.size(); i < weights_.size(); ++i) {
    if (weights_[i] != cutoff_) continue;
    tied.emplace_back(i < carried ? prefixes_[i].label : extensions_[i - carried].label, i);
  }
  std::sort(tied.begin(), tied.end());
  for (; count > settings_.beam_size; --count, tied.pop_back()) weights_[tied.back().second] = 0;
}

template <bool kHasAutomaton>
void BeamSearch::append_extensions() {
  const size_t first_new = prefixes_.size();
  chosen_.resize(extensions_.size());
  size_t count = 0;
  for (uint32_t i = 0; i < extensions_.size(); ++i) {
    chosen_[count] = i;
    count += weights_[first_new + i] >= cutoff_;
  }
  if (count == 0) return;
  prefixes_.resize(first_new + count);
  pasts_.resize(first_new + count);
  masses_.resize(first_new + count);
  for (size_t i = 0; i < count; ++i) {
    const double weight = weights_[first_new + chosen_[i]];
    masses_[first_new + i] = {weight, 0, weight};
    const Extension extension = extensions_[chosen_[i]];
    fill_in<kHasAutomaton>(prefixes_[first_new + i], pasts_[first_new + i], extension);
  }
  adopt_orphans(first_new);
}

// Field by field: copying a structure that was just assembled stalls the processor.
template <bool kHasAutomaton>
inline void BeamSearch::fill_in(Prefix& prefix, Past& past, Extension extension) {
  const auto [parent, label] = extension;
  const Past& before = pasts_[parent];
  prefix.gain = 1;
  past.bonuses = before.bonuses;
  past.unapplied_bonuses = before.unapplied_bonuses;
  grammar_.move<kHasAutomaton>(before.position, label, past.position);
  if (kHasAutomaton || grammar_.ends_unit(before.position, label)) {
    const Step step = kHasAutomaton ? grammar_.automaton_step(before.position, before.tip, label)
                                    : grammar_.complete_unit(before.position, before.tip, label);
    prefix.gain = step.gain;
    past.bonuses += step.bonus;
    past.unapplied_bonuses += step.bonus - applied_part(step.bonus);
    past.position.lm_state = step.state;
  }
  past.key = extend_key(before.key, label);
  past.parent_key = before.key;
  past.tip = history_.append(before.tip, label, frame_index_);
  prefix.space_gain = grammar_.highest_space_gain();
  prefix.next_symbols = grammar_.next_symbols(past.position);
  prefix.parent = parent;
  prefix.label = label;
  prefix.symbol = settings_.labels[label].symbol;
  prefix.parent_ending = label == prefixes_[parent].label ? kInBlank : kAny;
}

// A prefix can leave the beam before its child does, and then come back.
void BeamSearch::adopt_orphans(size_t first_new) {
  keys_.clear(pasts_.size() - first_new);
  for (size_t i = first_new; i < pasts_.size(); ++i) keys_.add(pasts_[i].key);
  chosen_.resize(first_new);
  size_t count = 0;
  for (uint32_t i = 0; i < first_new; ++i) {
    chosen_[count] = i;
    count += prefixes_[i].parent == kNone;
  }
  for (size_t i = 0; i < count; ++i) {
    const uint32_t found = keys_.find(pasts_[chosen_[i]].parent_key);
    if (found != kNone) prefixes_[chosen_[i]].parent = static_cast<uint32_t>(first_new + found);
  }
}

// A prefix that got most of its weight from its parent in this frame takes the parent's timing.
void BeamSearch::update_timesteps() {
  chosen_.resize(retimed_count_);
  for (size_t i = 0; i < retimed_count_; ++i) {
    const Prefix& prefix = prefixes_[retimed_[i]];
    chosen_[i] = history_.append(pasts_[prefix.parent].tip, prefix.label, frame_index_);
  }
  for (size_t i = 0; i < retimed_count_; ++i) pasts_[retimed_[i]].tip = chosen_[i];
}

void BeamSearch::remove_losers(size_t first_new) {
  chosen_.resize(first_new);
  size_t count = 0;
  for (uint32_t i = 0; i < first_new; ++i) {
    chosen_[count] = i;
    count += weights_[i] < cutoff_;
  }
  if (count == 0) return;
  const auto old_size = static_cast<uint32_t>(prefixes_.size());
  moved_to_.resize(old_size + 1);
  std::iota(moved_to_.begin(), moved_to_.end(), 0);
  moved_to_[old_size] = kNone;
  for (size_t i = 0; i < count; ++i) moved_to_[chosen_[i]] = kNone;

  const size_t size = old_size - count;
  for (size_t i = 0, last = old_size; i < count && chosen_[i] < size; ++i) {
    while (moved_to_[--last] == kNone) continue;
    const uint32_t place = moved_to_[last] = chosen_[i];
    prefixes_[place] = prefixes_[last];
    pasts_[place] = pasts_[last];
    masses_[place] = masses_[last];
  }
  prefixes_.resize(size);
  pasts_.resize(size);
  masses_.resize(size);
  for (Prefix& prefix : prefixes_) prefix.parent = moved_to_[std::min(prefix.parent, old_size)];
}

void BeamSearch::release_memory() {
  WordAutomaton* automaton = grammar_.automaton();
  const bool is_automaton_full = automaton && automaton->is_full();
  if (!history_.is_full() && !grammar_.scorer().is_full() && !is_automaton_full) return;
  std::vector<uint32_t*> tips, lm_states, word_states;
  for (Past& past : pasts_) {
    tips.push_back(&past.tip);
    word_states.push_back(&past.position.lexicon_state);
    lm_states.push_back(&past.position.lm_state);
  }
  if (history_.is_full()) history_.shrink(tips);
  if (grammar_.scorer().is_full()) grammar_.scorer().shrink(lm_states);
  if (is_automaton_full) automaton->shrink(word_states);
}

std::vector<Result> BeamSearch::results(size_t count) {
  const auto score = [this](size_t i) {
    return log_scale_ + std::log(masses_[i][kAny]) + pasts_[i].unapplied_bonuses;
  };
  // A closed dictionary bars these. An open one lets them pass, and must not write them either.
  const auto is_idle_space = [this](uint32_t at) {
    const uint32_t before = history_[at].previous, space = grammar_.space();
    return settings_.spelling && !grammar_.has_word_starts() && history_[at].label == space &&
           (before == History::kRoot || history_[before].label == space);
  };
  std::vector<std::tuple<double, uint32_t, Key, size_t>> ranking;
  for (size_t i = 0; i < pasts_.size(); ++i) {
    const double confidence = score(i) + grammar_.closing_bonus(pasts_[i].position, pasts_[i].tip);
    ranking.emplace_back(-confidence, prefixes_[i].label, pasts_[i].key, i);
  }
  std::vector<Result> best(std::min(count, ranking.size()));
  std::partial_sort(ranking.begin(), ranking.begin() + best.size(), ranking.end());

  for (size_t rank = 0; rank < best.size(); ++rank) {
    const auto [cost, label, key, i] = ranking[rank];
    Result& result = best[rank];
    result.confidence = -cost;
    result.acoustic_score = score(i) - pasts_[i].bonuses;
    for (uint32_t at = pasts_[i].tip; at != History::kRoot; at = history_[at].previous) {
      if (is_idle_space(at)) continue;
      result.tokens.push_back(history_[at].label);
      result.timesteps.push_back(history_[at].frame);
    }
    std::reverse(result.tokens.begin(), result.tokens.end());
    std::reverse(result.timesteps.begin(), result.timesteps.end());
  }
  return best;
}

}  // namespace ctc
