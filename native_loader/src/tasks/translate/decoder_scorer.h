#pragma once

#include "layers/embedding.h"
#include "layers/transformer.h"
#include "search/scorer.h"

namespace unity {

// An encoder's output, copied out of its graph.
struct Encoded {
    Encoded(Ops& ops, const Seqs& output);

    int64_t dim, time, batch;
    std::vector<int32_t> lens;
    std::vector<float> values;
};

struct TextDecoder {
    const EmbeddingFrontend& frontend;
    const Stack& stack;
    const Linear& final_proj;
};

// Scores tokens with the text decoder, one cached step at a time.
class DecoderScorer : public Scorer {
  public:
    DecoderScorer(const TextDecoder& decoder, Executor& executor, Encoded source, bool exact)
        : decoder_(decoder), executor_(executor), source_(std::move(source)), exact_(exact) {}

    std::vector<Scores> step(const std::vector<Query>& queries) override;

  private:
    const TextDecoder& decoder_;
    Executor& executor_;
    Encoded source_;
    bool exact_;
    State state_;
};

}  // namespace unity
