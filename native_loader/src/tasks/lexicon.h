#pragma once

#include <memory>
#include <string>

#include "search/beam_search.h"
#include "text/languages.h"

namespace unity {

// A model's tokenizer and languages, and the conventions of its sequences. Immutable.
struct Lexicon {
    Lexicon(const ModelFile& file, const StoredVocabulary& vocabulary);

    // With whichever of a start token, the language's token and the EOS the model takes.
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
    bool has_source_eos;   // A vocabulary that names its own end token puts none after a prompt.
    int32_t source_start;  // -1 if there is none, as for `target_start`.
    int32_t target_start;
    // Whether transformers takes the target language's token as given, as it does in SeamlessM4T.
    bool is_language_given;
    int32_t end_of_turn;  // A second token that ends a language model's text, or -1.
};

}  // namespace unity
