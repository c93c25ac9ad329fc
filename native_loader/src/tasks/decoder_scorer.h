#pragma once

#include "layers/embedding.h"
#include "layers/transformer.h"
#include "search/scorer.h"

namespace unity {

// An encoder's output, copied out of its graph.
struct Encoded {
    Encoded(Ops& ops, const Seqs& output);

    Seqs input(Graph& graph) const;

    int64_t dim, time, batch;
    std::vector<int32_t> lens;
    std::vector<float> values;
};

// Of text or of units.
struct TokenDecoder {
    // Whether its parts fit each other, and a vocabulary of this size.
    bool fits(int64_t vocabulary_size) const;

    const EmbeddingFrontend& frontend;
    const Stack& stack;
    const Linear& final_proj;
};

// Scores tokens with a decoder, one cached step at a time.
class DecoderScorer : public Scorer {
  public:
    DecoderScorer(const TokenDecoder& decoder, Executor& executor, Encoded source, bool exact)
        : decoder_(decoder), executor_(executor), source_(std::move(source)), exact_(exact) {}

    std::vector<Scores> step(const std::vector<Query>& queries) override;

  private:
    const TokenDecoder& decoder_;
    Executor& executor_;
    Encoded source_;
    bool exact_;
    State state_;
};

}  // namespace unity
