#include "layers/alibi_attention.h"

#include <cmath>

namespace unity {

AlibiAttention::AlibiAttention(const Scope& scope)
    : model_dim_(scope.size("model_dim")),
      num_heads_(scope.size("num_heads")),
      bias_max_(scope.positive_real("alibi_bias_max")),
      clip_(scope.positive_real("clip_qkv")),
      qkv_proj_(scope.child<Linear>("qkv_proj", model_dim_, 3 * model_dim_)),
      output_proj_(scope.child<Linear>("output_proj", model_dim_)) {
    input_dim = output_dim = model_dim_;
    scope.require(model_dim_ % num_heads_ == 0, "num_heads must divide model_dim");
}

// Heads past a power of two take the slopes halfway between those of the heads before.
float AlibiAttention::slope(int64_t head) const {
    const int64_t whole = int64_t{1} << std::ilogb(num_heads_);
    const double steps = head < whole ? head + 1 : head - whole + 0.5;
    return std::exp2(-steps * bias_max_ / whole);
}

ggml_tensor* AlibiAttention::forward(Graph& graph, const Seqs& x, const Seqs*) const {
    std::vector<Span> spans = graph.spans;
    for (int64_t b = 0; graph.spans.empty() && b < x.batch(); ++b) {
        SequenceCache* cache = graph.state() ? &graph.state()->sequence(b) : nullptr;
        spans.push_back({cache, graph.first_step(), b * x.time(), x.time()});
    }
    std::vector<HeadCache*> heads;
    for (const Span& span : spans) {
        if (span.cache) (*span.cache)[this].resize(num_heads_);
        heads.push_back(span.cache ? (*span.cache)[this].data() : nullptr);
    }
    ggml_tensor* qkv = qkv_proj_.forward(graph, x.values);
    const auto attend = [=](ggml_tensor* result, int64_t task) {
        const int64_t sequence = task % spans.size(), head = task / spans.size();
        const Span& span = spans[sequence];
        const int64_t dim = model_dim_, head_dim = dim / num_heads_;
        const float* q = floats(qkv) + span.first_row * 3 * dim + head * head_dim;
        HeadCache unkept;
        (span.cache ? heads[sequence][head] : unkept)
            .attend({q, q + dim, q + 2 * dim, 3 * dim,
                     floats(result) + span.first_row * dim + head * head_dim, dim, head_dim,
                     span.first_position, span.count, slope(head), clip_ > 0 ? clip_ : INFINITY});
    };
    return output_proj_.forward(
        graph, graph.for_each(spans.size() * num_heads_, {model_dim_, x.time(), x.batch()}, {qkv},
                              attend));
}

}  // namespace unity
