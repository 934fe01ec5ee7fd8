// CTC prefix beam search. docs/decoder.md states the scoring rule and the pruning.
//
// It works on probabilities, rescaled each frame so that the best is 1, and so needs no logarithm
// or exponential for a prefix. The beam is a flat array whose entries stay where they are. A frame
//   1. carries each prefix forward, adding what its parent gives if that is in the beam too;
//   2. finds the other extensions that could pass the cutoff, by intersecting sets of labels. Each
//      is new and has one source, so there is nothing to merge;
//   3. puts the extensions that survive in the places of the prefixes that do not.
#pragma once

#include <vector>

#include "cutoff.h"
#include "frame.h"
#include "grammar.h"
#include "history.h"
#include "key_table.h"
#include "settings.h"

namespace ctc {

struct Result {
  double confidence;
  double acoustic_score;  // the confidence without the bonuses
  std::vector<uint32_t> tokens, timesteps;
};

class BeamSearch {
 public:
  explicit BeamSearch(std::shared_ptr<const Settings> settings);

  // Begins another utterance, and keeps the language-model cache.
  void restart();

  // `probabilities` has a row for each frame, and has passed check_probabilities.
  void advance(const float* probabilities, size_t frame_count);

  // The best transcripts if the input ended here, best first. The search can go on afterwards.
  std::vector<Result> results(size_t count);

 private:
  // The weight of a prefix's alignments: all of them, and those that end in a blank or its label.
  enum Ending : uint32_t { kAny, kInBlank, kInLabel };
  using Mass = std::array<double, 3>;

  // What every frame reads. It is kept apart from the rest, to stay in the fastest cache.
  struct Prefix {
    double gain;        // what its last label earned
    double space_gain;  // what a space would earn; an upper bound until it has been looked up
    SymbolSet next_symbols;
    uint32_t parent;  // its position in the beam, or kNone
    uint32_t label;   // the blank for the empty prefix
    Symbol symbol;
    Ending parent_ending;  // a label follows itself only across a blank
  };

  struct Past {
    Key key, parent_key;
    Grammar::Position position;
    double bonuses, unapplied_bonuses;  // see gain_of
    uint32_t tip;                       // its node in the history
  };

  struct Extension {
    uint32_t parent, label;
  };

  void follow_best_class(const float* probabilities);
  void carry_prefixes();
  // These are compiled twice, so that a closed search pays nothing for the word automaton.
  template <bool kHasAutomaton>
  void search_frame();
  template <bool kHasAutomaton>
  void extend_prefixes(SymbolSet labels);
  template <bool kHasAutomaton>
  void append_extensions();
  template <bool kHasAutomaton>
  void fill_in(Prefix& prefix, Past& past, Extension extension);

  size_t choose_in_lexicon(SymbolSet labels);
  size_t choose_in_automaton(SymbolSet labels);
  void offer(uint32_t parent, uint32_t label);
  void offer_in_automaton(uint32_t parent, uint32_t label);
  void add_extension(uint32_t parent, uint32_t label, double weight);
  void raise_cutoff() { cutoff_ = cutoffs_.choose(weights_, best_weight_); }
  void break_ties();
  void update_timesteps();
  void adopt_orphans(size_t first_new);
  void remove_losers(size_t first_new);
  void release_memory();

  const std::shared_ptr<const Settings> shared_settings_;
  const Settings& settings_;
  bool symbols_share_bits_ = false;
  Frame frame_;
  History history_;
  Grammar grammar_;
  Cutoff cutoffs_;

  // The beam: three arrays in step.
  std::vector<Prefix> prefixes_;
  std::vector<Past> pasts_;
  std::vector<Mass> masses_;
  double best_weight_ = 1, log_scale_ = 0;
  uint32_t frame_index_ = 0;
  bool heard_speech_ = false;

  // The work of one frame.
  std::vector<Mass> next_masses_;
  std::vector<SymbolSet> children_;  // of each prefix, those that are in the beam
  std::vector<Extension> extensions_;
  std::vector<double> weights_;  // of the carried prefixes, and then of the extensions
  double cutoff_ = 0;
  std::vector<uint32_t> retimed_, chosen_, moved_to_;
  size_t retimed_count_ = 0;
  std::vector<SymbolSet> wanted_;
  KeyTable keys_;
};

}  // namespace ctc
