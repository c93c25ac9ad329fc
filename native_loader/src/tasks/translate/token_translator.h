// Translates sequences of tokens, many at a time.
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
    TokenTranslator(const Engine& engine, const unity_options& options, const Direction& direction);

    // Returns the most tokens that the encoder takes, special ones included.
    int64_t max_seq_len() const { return frontend_.max_seq_len(); }
    const TextSearch& text_search() const { return search_; }

    // Returns the best outputs for each source, in their order. Batching does not change them.
    std::vector<std::vector<Output>> translate(const std::vector<Source>& sources) const {
        return translate(sources, {direction_.target});
    }
    // Returns the best outputs for all the sources in the first target language, then for all in
    // the next, and so on. Each source is encoded only once.
    std::vector<std::vector<Output>> translate(const std::vector<Source>& sources,
                                               const std::vector<const Language*>& targets) const;

    Encoded encode(const Source& source) const { return encode(executor_, {&source})[0]; }

  private:
    class Queue;

    // How much one lane searches at a time.
    struct Capacity {
        size_t num_sentences;
        int64_t num_tokens;
    };

    void run_lane(Executor& lane, Queue& queue, Capacity capacity) const;
    std::vector<Encoded> encode(Executor& executor,
                                const std::vector<const Source*>& sources) const;
    Prompt prompt_for(const Source& source, const Encoded& encoded, const Language* target) const;

    const Lexicon& lexicon_;
    Executor& executor_;
    const Direction& direction_;
    size_t batch_size_;
    int64_t batch_tokens_;
    size_t beam_size_;
    const EmbeddingFrontend& frontend_;
    const Stack& encoder_;
    TextSearch search_;
};

}  // namespace unity
