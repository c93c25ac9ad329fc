#pragma once

#include "layers/embedding.h"
#include "layers/transformer.h"
#include "model/network.h"
#include "tasks/generate/draft_budget.h"
#include "text/tokenizer.h"

namespace unity {

// What a model remembers of one sequence. Lowering `size` forgets the positions past it.
struct Memory {
    LayerCaches caches;
    int64_t size = 0;
};

// A decoder-only model, which reads the new tokens of several sequences in one pass.
class LanguageModel {
  public:
    struct Feed {
        Memory* memory;
        Tokens tokens;
        int64_t num_scored;  // How many of the last tokens get logits.
    };

    // The rows are in the order of the feeds, and last until the executor's next graph.
    struct Output {
        const float* hidden;  // A row for each token.
        const float* logits;  // A row for each token that is scored.
    };

    LanguageModel(const Network& model, Executor& executor);

    Output read(const std::vector<Feed>& feeds) const;
    void check_ids(const Tokens& tokens) const {
        frontend_.embed.check_ids(tokens.data(), tokens.size());
    }
    int64_t model_dim() const { return stack_.input_dim; }
    int64_t vocabulary_size() const { return final_proj_.output_dim; }

    const int64_t trained_context;
    const PassCost cost;

  private:
    Executor& executor_;
    const EmbeddingFrontend& frontend_;
    const Stack& stack_;
    const Linear& final_proj_;
};

}  // namespace unity
