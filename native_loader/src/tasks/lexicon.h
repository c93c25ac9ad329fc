#pragma once

#include <memory>
#include <string>

#include "search/beam_search.h"
#include "tasks/task_prefixes.h"
#include "text/languages.h"

namespace unity {

// The languages of a translation, either of which may be null, and how a model is told of them.
struct Direction {
    const Language* source;
    const Language* target;
    Tokens task_prefix;  // Before each source.
};

// A model's tokenizer and languages, and the conventions of its sequences. Immutable.
struct Lexicon {
    Lexicon(const ModelFile& file, const StoredVocabulary& vocabulary);

    // With whichever of a start token, the language's token and the EOS the model takes.
    Tokens source_sequence(Tokens tokens, const Language* language) const;
    // The requested language, or the default. Null if the model has none, or needs none.
    const Language* source_language(const char* requested) const;
    // For translating text. Either name may be null.
    Direction direction(const char* source, const char* target) const;
    // Whether each target has its language's token after the one that starts it.
    bool has_target_language_token() const { return !takes_prompts && !languages.all().empty(); }

    std::shared_ptr<const Tokenizer> tokenizer;
    std::shared_ptr<const Tokenizer> target_tokenizer;  // The same, unless the model is bilingual.
    // Whether it is told its task in the source's own text, as T5 is.
    bool takes_prompts;
    std::vector<TaskPrefix> task_prefixes;
    Languages languages;
    SpecialTokens source_special;
    SpecialTokens special;  // Of the target.
    std::string default_language;
    bool has_source_language_token;
    bool is_source_language_last;
    bool is_sentence_level;
    bool has_source_eos;  // A vocabulary that names its own end token puts none after a prompt.
    int32_t decoder_start;
    int32_t source_start;  // -1 if there is none, as for `target_start`.
    int32_t target_start;
    // Whether transformers takes the target language's token as given, as it does in SeamlessM4T.
    bool is_language_given;
    int32_t end_of_turn;  // A second token that ends a language model's text, or -1.
};

}  // namespace unity
