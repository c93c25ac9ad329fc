#pragma once

#include <memory>
#include <string>
#include <vector>

#include "audio/segmenter.h"
#include "model.h"
#include "text/languages.h"
#include "translate/decoder_scorer.h"
#include "translate/translation.h"

namespace unity {

// A model's tokenizer and languages, and the conventions of its sequences. Immutable.
struct Lexicon {
    Lexicon(const ModelFile& file, const StoredVocabulary& vocabulary);

    // With the language or start token, and the EOS. A language model's prompt has neither.
    Tokens source_sequence(Tokens tokens, const Language* language) const;
    // The requested language, or the default. Null if the model has none.
    const Language* source_language(const char* requested) const;

    std::shared_ptr<const Tokenizer> tokenizer;
    std::shared_ptr<const Tokenizer> target_tokenizer;  // The same, unless the model is bilingual.
    Languages languages;
    SpecialTokens source_special;
    SpecialTokens special;  // Of the target.
    std::string default_language;
    bool has_source_language_token;
    bool is_source_language_last;
    bool is_sentence_level;
    bool is_language_model;
    int32_t source_start;  // -1 if there is none, as for `target_start`.
    int32_t target_start;
    // Whether transformers takes the target language's token as given, as it does in SeamlessM4T.
    bool is_language_given;
    int32_t end_of_turn;  // A second token that ends a language model's text, or -1.
};

// What text and speech translation share: search with the text decoder, and its results as text.
class Generator {
  public:
    Generator(const Model& model, const Lexicon& lexicon, Executor& executor,
              const unity_options& options);

    // EOS, then `language` unless that is null, then the user's prefix if `is_first`.
    Tokens prefix(const int32_t* language, bool is_first) const;
    std::vector<SearchResult> search(Encoded source, std::vector<Prompt> prompts) const;
    std::vector<Output> outputs(SearchResult result) const;

  private:
    std::vector<Word> words(const Hypothesis& hypothesis) const;

    const Lexicon& lexicon_;
    Executor& executor_;
    unity_options options_;
    TextDecoder decoder_;
};

std::vector<Translation> translate_text(const Model& model, const Lexicon& lexicon,
                                        Executor& executor,
                                        const std::vector<std::string_view>& texts,
                                        const unity_options& options);

Translation translate_speech(const Model& model, const Lexicon& lexicon, Executor& executor,
                             const SampleReader& read, const unity_options& options);

// The layer `name`, without which the model cannot do `job`.
template <class T>
const T& needed(const Model& model, const char* name, const char* job) {
    const T* layer = model.find<T>(name);
    if (!layer && model.file().is_language_model)
        bad_input("this is a language model, and cannot ", job, "; use `generate`");
    if (!layer) bad_input("this file cannot ", job, ": it has no complete ", name);
    return *layer;
}

}  // namespace unity
