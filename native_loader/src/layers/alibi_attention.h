#pragma once

#include <cmath>

#include "layers/basic.h"

namespace unity {

// MPT's causal self-attention: one projection for queries, keys and values, and no positions but a
// penalty that grows with distance. Its input may be several sequences, packed as `Ops::spans`.
class AlibiAttention : public Attention {
  public:
    explicit AlibiAttention(const Scope& scope) : Attention(scope) {
        scope.require(input_dim % num_heads_ == 0, "num_heads must divide model_dim");
    }

    Tensor* forward(Ops& ops, const Seqs& x, const Seqs*) const override {
        Tensor* qkv = qkv_proj_.forward(ops, x.values);
        AlibiInputs inputs{qkv, {}, num_heads_, bias_max_, clip_ > 0 ? clip_ : INFINITY};
        for (const Span& span : ops.spans.empty() ? spans_of_batch(ops, x) : ops.spans) {
            KeyValueCache* cache = span.caches ? &(*span.caches)[this] : nullptr;
            inputs.sequences.push_back({cache, span.first_position, span.first_row, span.count});
        }
        return output_proj_.forward(ops, ops.attend_alibi(inputs));
    }

  private:
    static std::vector<Span> spans_of_batch(Ops& ops, const Seqs& x) {
        std::vector<Span> spans;
        for (int64_t b = 0; b < x.batch(); ++b) {
            LayerCaches* caches = ops.state ? &ops.state->sequence(b) : nullptr;
            const int64_t first_position = ops.state ? ops.state->length_of(b) : 0;
            spans.push_back({caches, first_position, b * x.time(), x.time()});
        }
        return spans;
    }

    float bias_max_ = scope_.positive_real("alibi_bias_max");
    float clip_ = scope_.positive_real("clip_qkv");
    const Linear& qkv_proj_ = child<Linear>("qkv_proj", input_dim, 3 * input_dim);
    const Linear& output_proj_ = child<Linear>("output_proj");
};

}  // namespace unity
