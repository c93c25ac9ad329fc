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
    Tokens task_prefix;  // These tokens go before each source.
};

// A model's tokenizer and languages, and the conventions of its sequences. Immutable.
struct Lexicon {
    Lexicon(const ModelFile& file, const StoredVocabulary& vocabulary);

    // Returns `tokens` as the encoder takes them: with a start token, the language's token and the
    // EOS, if the model uses those.
    Tokens source_sequence(Tokens tokens, const Language* language) const;
    // Returns the requested language, or else the default one. Returns null if none was requested
    // and the model needs none.
    const Language* source_language(const char* requested) const;
    // Returns the direction for translating text between two languages. Either name may be null.
    Direction direction(const char* source, const char* target) const;
    // Returns whether each target has its language's token right after the token that starts it.
    bool has_target_language_token() const { return !takes_prompts && !languages.all().empty(); }

    std::shared_ptr<const Tokenizer> tokenizer;
    // `tokenizer`, unless the model is bilingual.
    std::shared_ptr<const Tokenizer> target_tokenizer;
    // Whether the model is told its task in the source's own text, as T5 is.
    bool takes_prompts;
    std::vector<TaskPrefix> task_prefixes;
    Languages languages;
    SpecialTokens source_special;
    SpecialTokens special;  // The target's special tokens.
    std::string default_language;
    bool has_source_language_token;
    bool is_source_language_last;
    bool is_sentence_level;
    bool has_source_eos;  // A vocabulary that names its own end token puts none after a prompt.
    int32_t decoder_start;
    int32_t source_start;  // `source_start` and `target_start` are -1 if there is no such token.
    int32_t target_start;
    // Whether transformers takes the target language's token as given, as it does in SeamlessM4T.
    bool is_language_given;
    int32_t end_of_turn;  // A second token that ends a language model's text, or -1.
};

}  // namespace unity
