// The module coqui_stt_ctcdecoder._native. The package around it gives the public interface and
// the helpful messages; the checks here are those on which memory safety rests.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <chrono>
#include <mutex>

#include "batch.h"
#include "trie_model.h"

namespace py = pybind11;
using namespace py::literals;

namespace ctc {
namespace {

using Matrix = py::array_t<float, py::array::c_style | py::array::forcecast>;

void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

// Shares ownership of a Python object with code that may run without the GIL.
template <typename T>
std::shared_ptr<T> share(T object) {
  return {new T(std::move(object)), [](T* owned) {
            py::gil_scoped_acquire gil;
            delete owned;
          }};
}

Bytes borrow(const py::buffer& buffer) {
  const auto view = share(buffer.request());
  require(view->ndim == 1 && view->itemsize == 1 && view->strides[0] == 1, "Expected plain bytes.");
  return {static_cast<const uint8_t*>(view->ptr), static_cast<uint64_t>(view->size), view};
}

template <typename T>
py::bytes to_bytes(const std::vector<T>& records) {
  return {reinterpret_cast<const char*>(records.data()), records.size() * sizeof(T)};
}

// A model whose look-ups are answered in Python.
class CallbackModel final : public LanguageModel {
 public:
  CallbackModel(int order, py::function find, py::function score)
      : order_(order), find_(share(std::move(find))), score_(share(std::move(score))) {
    require(order >= 2 && order <= kMaxOrder, "The order must be from 2 to 6.");
  }

  int order() const override { return order_; }

  WordId find(std::string_view word) const override {
    py::gil_scoped_acquire gil;
    return (*find_)(py::bytes(word.data(), word.size())).cast<WordId>();
  }

  float advance(Context& context, WordId word) const override {
    std::vector<WordId> newest_first{word};
    for (int i = 0; i < context.length; ++i) newest_first.push_back(context.words[i]);
    context.length = std::min(context.length + 1, order_ - 1);
    std::copy_n(newest_first.begin(), context.length, context.words.begin());
    py::gil_scoped_acquire gil;
    return (*score_)(newest_first).cast<float>();
  }

 private:
  int order_;
  std::shared_ptr<py::function> find_, score_;
};

Utterance as_utterance(const Matrix& matrix, const Settings& settings) {
  require(matrix.ndim() == 2 && static_cast<size_t>(matrix.shape(1)) == settings.labels.size(),
          "Expected a row for each frame and a column for each class.");
  return {matrix.data(), static_cast<size_t>(matrix.shape(0))};
}

// A search that Python's threads may call at once, although it runs without the GIL.
class Stream {
 public:
  explicit Stream(std::shared_ptr<Settings> settings) : settings_(settings), search_(settings) {}

  void advance(const Matrix& matrix) {
    const auto [probabilities, frame_count] = as_utterance(matrix, *settings_);
    py::gil_scoped_release released;
    check_probabilities(probabilities, frame_count, settings_->labels.size());
    std::lock_guard lock(mutex_);
    search_.advance(probabilities, frame_count);
  }

  std::vector<Result> results(size_t count) {
    py::gil_scoped_release released;
    std::lock_guard lock(mutex_);
    return search_.results(count);
  }

 private:
  std::shared_ptr<const Settings> settings_;
  BeamSearch search_;
  std::mutex mutex_;
};

std::vector<std::vector<Result>> decode(std::shared_ptr<Settings> settings,
                                        const std::vector<Matrix>& matrices, size_t result_count,
                                        size_t thread_count) {
  std::vector<Utterance> utterances;
  for (const Matrix& matrix : matrices) utterances.push_back(as_utterance(matrix, *settings));
  using Clock = std::chrono::steady_clock;
  const auto hear_ctrl_c = [last = Clock::now()]() mutable {
    if (Clock::now() - last < std::chrono::milliseconds(100)) return;
    py::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    last = Clock::now();
  };
  py::gil_scoped_release released;
  return decode_batch(settings, utterances, result_count, thread_count, hear_ctrl_c);
}

// A label is one letter, unless all its characters are labels too.
void spell_labels(std::vector<Label>& labels) {
  std::map<std::string, Symbol> symbols;
  for (const Label& label : labels) symbols[label.text] = label.symbol;
  for (Label& label : labels) {
    const std::string& text = label.text;
    for (size_t start = 0, end = 0; start < text.size(); start = end) {
      while (++end < text.size() && (text[end] & 0xC0) == 0x80) continue;
      const auto found = symbols.find(text.substr(start, end - start));
      if (found == symbols.end()) {
        label.letters = {{text, label.symbol}};
        break;
      }
      label.letters.push_back({found->first, found->second});
    }
  }
}

std::shared_ptr<Settings> make_settings(
    const std::vector<std::pair<std::string, Symbol>>& labels, uint32_t blank, uint32_t beam_size,
    double beam_threshold, uint32_t smallest_beam, double cutoff_prob, uint32_t cutoff_top_n,
    bool sum_alignments, std::shared_ptr<Lexicon> lexicon,
    std::shared_ptr<LanguageModel> language_model, bool character_units, double alpha, double beta,
    double space_score, std::map<std::string, double> hot_words,
    std::shared_ptr<PhraseMatcher> phrases, std::shared_ptr<SpellingModel> spelling,
    double spelling_weight, double unknown_penalty) {
  require(blank < labels.size() && labels[blank] == std::pair(std::string(), Symbol{0}),
          "The blank must be a class with no text and no symbol.");
  require(beam_size > 0 && smallest_beam > 0 && beam_threshold > 0, "The beam must have room.");
  require(!spelling || lexicon, "A spelling model needs its dictionary.");
  std::vector<Label> classes;
  for (const auto& [text, symbol] : labels) {
    classes.push_back({text, symbol, !character_units && text.size() > 1 && text[0] == ' ', {}});
  }
  if (phrases || spelling) spell_labels(classes);
  return std::make_shared<Settings>(
      Settings{std::move(classes), blank, beam_size, beam_threshold, smallest_beam, cutoff_prob,
               cutoff_top_n, sum_alignments, std::move(lexicon), std::move(language_model),
               character_units, alpha, beta, space_score, std::move(hot_words),
               std::move(phrases), std::move(spelling), spelling_weight, unknown_penalty});
}

void bind_models(py::module_& module) {
  py::register_exception<FormatError>(module, "FormatError", PyExc_ValueError);
  module.def("word_hash", &word_hash);

  py::class_<LanguageModel, std::shared_ptr<LanguageModel>>(module, "LanguageModel")
      .def_property_readonly("order", &LanguageModel::order)
      .def("knows", [](const LanguageModel& model,
                       std::string_view word) { return model.find(word) != kUnknownWord; })
      .def("log_probability", &log_probability);
  py::class_<TrieModel, LanguageModel, std::shared_ptr<TrieModel>>(module, "TrieModel")
      .def(py::init([](const py::buffer& file) { return new TrieModel(borrow(file)); }))
      .def_property_readonly("end_offset", &TrieModel::end_offset);
  py::class_<CallbackModel, LanguageModel, std::shared_ptr<CallbackModel>>(module, "CallbackModel")
      .def(py::init<int, py::function, py::function>());

  py::class_<Lexicon, std::shared_ptr<Lexicon>>(module, "Lexicon")
      .def(py::init([](const py::buffer& states, const py::buffer& arcs, uint64_t start) {
        return new Lexicon(borrow(states), borrow(arcs), start);
      }))
      .def_property_readonly("highest_symbol", &Lexicon::highest_symbol)
      .def("sample", &Lexicon::sample);
  py::class_<SpellingModel, std::shared_ptr<SpellingModel>>(module, "SpellingModel")
      .def(py::init([](const Lexicon& lexicon, uint32_t order, uint32_t symbol_count) {
        require(order >= 2 && order <= 20 && symbol_count > 0, "The order must be from 2 to 20.");
        return new SpellingModel(lexicon, order, symbol_count);
      }));
  py::class_<PhraseMatcher, std::shared_ptr<PhraseMatcher>>(module, "PhraseMatcher")
      .def(py::init<const std::map<std::string, double>&>());
  module.def("build_lexicon", [](std::vector<Spelling> entries) {
    const auto [states, arcs] = build_lexicon(std::move(entries));
    return py::make_tuple(to_bytes(states), to_bytes(arcs));
  });
}

void bind_search(py::module_& module) {
  py::class_<Settings, std::shared_ptr<Settings>>(module, "Settings")
      .def(py::init(&make_settings), py::kw_only(), "labels"_a, "blank"_a, "beam_size"_a,
           "beam_threshold"_a, "smallest_beam"_a, "cutoff_prob"_a, "cutoff_top_n"_a,
           "sum_alignments"_a, "lexicon"_a, "language_model"_a, "character_units"_a, "alpha"_a,
           "beta"_a, "space_score"_a, "hot_words"_a, "phrases"_a, "spelling"_a,
           "spelling_weight"_a, "unknown_penalty"_a);
  py::class_<Result>(module, "Result")
      .def_readonly("confidence", &Result::confidence)
      .def_readonly("acoustic_score", &Result::acoustic_score)
      .def_readonly("tokens", &Result::tokens)
      .def_readonly("timesteps", &Result::timesteps);
  py::class_<Stream>(module, "Stream")
      .def(py::init<std::shared_ptr<Settings>>(), "settings"_a.none(false))
      .def("advance", &Stream::advance)
      .def("results", &Stream::results);
  module.def("decode", &decode, "settings"_a.none(false), "utterances"_a, "result_count"_a,
             "thread_count"_a);
}

}  // namespace
}  // namespace ctc

PYBIND11_MODULE(_native, module) {
  module.attr("__version__") = PYBIND11_TOSTRING(DECODER_VERSION);
  ctc::bind_models(module);
  ctc::bind_search(module);
}
