// Translates sequences of tokens, in batches.
#pragma once

#include <vector>

#include "tasks/translate/translator.h"

namespace unity {

struct Source {
    Tokens tokens;      // With the task's prefix, and without special tokens.
    bool takes_prefix;  // Whether its translation starts with the user's prefix.
};

class TokenTranslator {
  public:
    // `direction` must outlive this.
    TokenTranslator(const Network& model, const Lexicon& lexicon, Executor& executor,
                    const unity_options& options, const Direction& direction);

    // The most tokens that the encoder takes, special ones included.
    int64_t max_seq_len() const { return frontend_.max_seq_len; }
    const TextSearch& text_search() const { return search_; }

    // The best outputs for each source, in their order.
    std::vector<std::vector<Output>> translate(const std::vector<Source>& sources) const;

    // The two halves of translating one batch, whose first source must be the longest.
    Encoded encode(const std::vector<const Source*>& batch) const;
    std::vector<std::vector<Output>> search(const std::vector<const Source*>& batch,
                                            Encoded encoded) const;

  private:
    const Lexicon& lexicon_;
    Executor& executor_;
    const Direction& direction_;
    size_t batch_size_;
    const EmbeddingFrontend& frontend_;
    const Stack& encoder_;
    TextSearch search_;
};

}  // namespace unity
