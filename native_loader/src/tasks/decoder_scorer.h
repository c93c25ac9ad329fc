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
    // Each step's `trail` gets the queries of the `watched` layers, one after another.
    DecoderScorer(const TokenDecoder& decoder, Executor& executor, bool exact,
                  std::vector<const MultiheadAttention*> watched = {})
        : decoder_(decoder), executor_(executor), exact_(exact), watched_(std::move(watched)) {}

    // Adds an input, which the next step's queries must continue.
    std::shared_ptr<SourceMemory> add(const Encoded& source);
    // Does the same for an input that was added before, whose keys and values are used again.
    void add_again(std::shared_ptr<SourceMemory> source) { state_.add_sequence(std::move(source)); }
    std::vector<Scores> step(const std::vector<Query>& queries) override;

  private:
    void extend_trails(const Ops& ops, const std::vector<int32_t>& parents,
                       std::vector<Scores>& scores);

    const TokenDecoder& decoder_;
    Executor& executor_;
    bool exact_;
    std::vector<const MultiheadAttention*> watched_;
    std::vector<std::shared_ptr<const Trail>> trails_;  // Those of the last step.
    // The inputs that are new since the last step, one after another.
    Encoded added_;
    State state_;
};

}  // namespace unity
