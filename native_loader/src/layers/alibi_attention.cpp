#include "layers/alibi_attention.h"

#include <cmath>

namespace unity {
namespace {

std::vector<Span> spans_of_batch(Ops& ops, const Seqs& x) {
    std::vector<Span> spans;
    for (int64_t b = 0; b < x.batch(); ++b) {
        LayerCaches* caches = ops.state ? &ops.state->sequence(b) : nullptr;
        const int64_t first_position = ops.state ? ops.state->length_of(b) : 0;
        spans.push_back({caches, first_position, b * x.time(), x.time()});
    }
    return spans;
}

}  // namespace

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

Tensor* AlibiAttention::forward(Ops& ops, const Seqs& x, const Seqs*) const {
    AlibiInputs inputs{
        qkv_proj_.forward(ops, x.values), {}, num_heads_, bias_max_, clip_ > 0 ? clip_ : INFINITY};
    for (const Span& span : ops.spans.empty() ? spans_of_batch(ops, x) : ops.spans) {
        KeyValueCache* cache = span.caches ? &(*span.caches)[this] : nullptr;
        inputs.sequences.push_back({cache, span.first_position, span.first_row, span.count});
    }
    return output_proj_.forward(ops, ops.attend_alibi(inputs));
}

}  // namespace unity
