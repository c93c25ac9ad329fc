#pragma once

#include "layers/embedding.h"
#include "layers/transformer.h"
#include "search/beam_search.h"

namespace unity {

// An encoder's output for one sequence, copied out of its graph without any padding at its end.
struct Encoded {
    Encoded() = default;
    Encoded(Ops& ops, const Seqs& output);

    Seqs input(Graph& graph) const;
    Encoded part(int64_t first, int64_t count) const;

    int64_t dim = 0, time = 0;
    std::vector<float> values;
};

// The layers of a decoder that writes text or units.
struct TokenDecoder {
    // Returns whether its layers fit each other, and a vocabulary of this size.
    bool fits(int64_t vocabulary_size) const;

    const EmbeddingFrontend& frontend;
    const Stack& stack;
    const Linear& final_proj;
};

// Scores tokens with a decoder, one cached step at a time.
class DecoderScorer : public Scorer {
  public:
    DecoderScorer(const TokenDecoder& decoder, Executor& executor, bool exact)
        : decoder_(decoder), executor_(executor), exact_(exact) {}

    // Adds an input, which the next step's queries must continue.
    void add(const Encoded& source);
    std::vector<Scores> step(const std::vector<Query>& queries) override;

  private:
    const TokenDecoder& decoder_;
    Executor& executor_;
    bool exact_;
    // The inputs that are new since the last step, one after another.
    Encoded added_;
    std::vector<int32_t> added_lens_;
    State state_;
};

}  // namespace unity
