#pragma once

#include "layers/basic.h"
#include "layers/relative_positions.h"

namespace unity {

class MultiheadAttention : public Attention {
  public:
    explicit MultiheadAttention(const Scope& scope);

    // Attends to `memory`, or to `x` itself if that is null. If the graph has a state, keys and
    // values are cached in it, and `memory` is read on the first step only.
    ggml_tensor* forward(Graph& graph, const Seqs& x, const Seqs* memory) const override;

    Seqs run(Graph& graph, const Call& call) const override;
    Memory memory() const override { return Memory::optional; }
    std::vector<std::string> extra_outputs() const override;
    int output_rank(const Call& call) const override { return call.output.empty() ? 3 : 4; }

  private:
    struct KeysAndValues {
        Seqs keys;
        ggml_tensor* values;
    };

    KeysAndValues keys_and_values(Graph& graph, const Seqs& x, const Seqs* memory) const;
    ggml_tensor* update_cache(Graph& graph, const Seqs& x, const Seqs* memory) const;
    void append_to_cache(Graph& graph, const Seqs& source, int64_t first_row) const;
    ggml_tensor* weights(Graph& graph, const Seqs& x, const Seqs& keys, bool is_self) const;
    ggml_tensor* split_heads(Graph& graph, ggml_tensor* x) const;

    int64_t model_dim_;
    int64_t num_heads_;
    Visibility visibility_;
    const Linear& q_proj_;
    const Linear& k_proj_;
    const Linear& v_proj_;
    const RelativePositions* positions_;
    const Linear& output_proj_;
};

// The mask that causal attention adds to the scores of a sequence.
class CausalMask : public Layer {
  public:
    Seqs run(Graph& graph, const Call& call) const override;
    int output_rank(const Call&) const override { return 2; }
};

}  // namespace unity
