// Everything that decides a search. It is fixed before the first frame, and threads share it.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "language_model.h"
#include "lexicon.h"
#include "phrase_matcher.h"
#include "spelling_model.h"

namespace ctc {

// What one arc of a dictionary spells.
struct Letter {
  std::string text;
  Symbol symbol;
};

// One output class of the acoustic model.
struct Label {
  std::string text;
  Symbol symbol;     // zero for the blank, and for a class that is never written
  bool starts_word;  // a sub-word piece such as " the": a space, and then the start of a word
  std::vector<Letter> letters;
};

struct Settings {
  std::vector<Label> labels;
  uint32_t blank = 0;

  uint32_t beam_size = 1;
  double beam_threshold = 0;
  uint32_t smallest_beam = 1;  // the threshold spares this many prefixes
  double cutoff_prob = 1;
  uint32_t cutoff_top_n = 1;
  bool sum_alignments = true;  // or else a prefix scores as its best alignment

  std::shared_ptr<const Lexicon> lexicon;  // either may be absent
  std::shared_ptr<const LanguageModel> language_model;
  bool character_units = false;  // the language model predicts characters and not words
  double alpha = 0, beta = 0, space_score = 0;
  std::map<std::string, double> hot_words;

  std::shared_ptr<const PhraseMatcher> phrases;
  std::shared_ptr<const SpellingModel> spelling;  // with it, the vocabulary is open
  double spelling_weight = 0, unknown_penalty = 0;
};

}  // namespace ctc
