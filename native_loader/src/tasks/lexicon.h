#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "search/beam_search.h"
#include "text/languages.h"
#include "text/tokenizer.h"

namespace unity {

// The languages of a translation, either of which may be null, and the words that ask for it.
struct Direction {
    const Language* source;
    const Language* target;
    Tokens task;
};

// A model's tokenizers, and its protocol: the languages, and what goes around a text. Immutable.
class Lexicon {
  public:
    Lexicon(const ModelFile& file, const StoredVocabulary& vocabulary);

    // Returns the direction between two languages. A name may be null if the model needs none.
    Direction direction(const char* source, const char* target) const;
    // Returns the direction for a text that only the encoder reads.
    Direction for_encoder(const char* source) const;

    // Returns the direction for speech, in a model whose targets start with the spoken language.
    // Its source is null if the model is to find that, and so is its target if that is the same.
    // The source "auto" sets a default aside.
    Direction spoken_direction(const char* source, const char* target) const;

    // Returns the tokens of a text as the encoder takes them.
    Tokens source_sequence(const Tokens& text, const Direction& direction) const;
    // Returns the tokens that start each target. `language` is the target's token, or null.
    Tokens target_start(const int32_t* language) const;
    // Does the same for a direction of `spoken_direction`, once its source is known.
    Tokens spoken_start(const Language& source, const Direction& direction) const;
    // Whether it has the language's words. A trimmed model for speech hears more than it spells.
    bool spells(const Language& language) const;
    // Returns the token that has this purpose, or -1.
    int32_t marker(const std::string& purpose) const;
    // Returns `special`, with every token that is no text, such as a time, never written.
    const SpecialTokens& for_text_alone() const;
    size_t target_start_size() const { return target_.size(); }

    // Whether a text's source is another for each target language.
    bool source_shows_target() const;
    // Whether the target's language is its second token, so that the model can choose it.
    bool can_choose_language() const;

    std::shared_ptr<const Tokenizer> tokenizer;
    // `tokenizer`, unless the file has a second vocabulary.
    std::shared_ptr<const Tokenizer> target_tokenizer;
    Languages languages;
    Tokens ends;
    SpecialTokens special;  // The target's.
    int32_t source_unk;     // Or -1.
    bool takes_prompts;
    bool is_sentence_level;
    // Whether transformers takes the target language's token as given, as it does in SeamlessM4T.
    bool is_language_given;
    // By layer of the decoder, the heads whose attention to the encoder follows the speech.
    std::map<int64_t, std::vector<int64_t>> alignment_heads;

  private:
    struct Pair {
        std::string source;  // Empty if it serves any language.
        std::string target;
        std::string task;
    };

    const Language& source_named(const char* name) const;
    const Language* default_language() const;
    // Returns the pairs that fit both languages. If there are none, throws with a list of all.
    std::vector<const Pair*> pairs_for(const Language* source, const Language* target) const;

    Tokens source_, target_;   // Each item is a token or, if it is negative, a `Slot`.
    std::vector<Pair> pairs_;  // If there are none, each language translates into each other.
    std::map<std::string, int32_t> markers_;
    std::string default_language_;
    std::string trimmed_to_;  // Codes with spaces between them, or empty if it has every language.
    bool reads_unlisted_languages_ = false;
    // This is made on first use, since it takes a pass over the vocabulary and few models need it.
    mutable SpecialTokens text_alone_{};
    mutable std::once_flag has_text_alone_;
};

}  // namespace unity
