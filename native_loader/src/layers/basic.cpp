#include "layers/basic.h"

#include <cmath>

namespace unity {

Linear::Linear(const Scope& scope) : has_large_inputs_(scope.flag("large_inputs", false)) {
    input_dim = scope.size("input_dim");
    output_dim = scope.size("output_dim");
    weight = scope.matrix("weight", {output_dim, input_dim});
    bias = scope.flag("bias") ? scope.vector("bias", {output_dim}) : nullptr;
}

Tensor* Linear::forward(Ops& ops, Tensor* x) const {
    return has_large_inputs_ ? ops.project_large(*weight, x, bias) : ops.project(*weight, x, bias);
}

LayerNorm::LayerNorm(const Scope& scope) : eps_(scope.positive_real("eps")) {
    input_dim = output_dim = scope.size("normalized_shape");
    weight_ = scope.vector("weight", {input_dim});
    bias_ = scope.flag("bias", true) ? scope.vector("bias", {input_dim}) : nullptr;
}

Tensor* LayerNorm::forward(Ops& ops, Tensor* x) const {
    return ops.layer_norm(x, weight_, bias_, eps_);
}

RmsNorm::RmsNorm(const Scope& scope) : eps_(scope.positive_real("eps")) {
    input_dim = output_dim = scope.size("normalized_shape");
    const float scale = scope.positive_real("scale");
    std::vector<float> weight = scope.values("weight", {input_dim});
    for (float& value : weight) value *= scale;
    weight_ = scope.weights().constant(weight);
}

Tensor* RmsNorm::forward(Ops& ops, Tensor* x) const {
    return ops.rms_norm(x, weight_, eps_);
}

BatchNorm::BatchNorm(const Scope& scope) {
    input_dim = output_dim = scope.size("num_features");
    const float eps = scope.positive_real("eps");
    std::vector<float> scale = scope.values("weight", {input_dim});
    std::vector<float> shift = scope.values("bias", {input_dim});
    const std::vector<float> mean = scope.values("running_mean", {input_dim});
    const std::vector<float> variance = scope.values("running_var", {input_dim});
    scope.weights().ignore(join(scope.name(), "num_batches_tracked"), {1});
    if (scale.empty() || shift.empty() || mean.empty() || variance.empty()) return;
    for (int64_t i = 0; i < input_dim; ++i) {
        scale[i] /= std::sqrt(variance[i] + eps);
        shift[i] -= mean[i] * scale[i];
    }
    scale_ = scope.weights().constant(scale);
    shift_ = scope.weights().constant(shift);
}

Tensor* BatchNorm::forward(Ops& ops, Tensor* x) const {
    return ops.add(ops.multiply(x, scale_), shift_);
}

Tensor* Activation::forward(Ops& ops, Tensor* x) const {
    return ops.activate(function_, x);
}

FeedForward::FeedForward(const Scope& scope)
    : FeedForward(scope, "inner_proj", "inner_activation", "output_proj") {}

FeedForward::FeedForward(const Scope& scope, const char* inner, const char* activation,
                         const char* output)
    : inner_proj_(scope.child<Linear>(inner, scope.size("model_dim"), any_dim)),
      activation_(scope.child<Activation>(activation, any_dim)),
      output_proj_(scope.child<Linear>(output, inner_proj_.output_dim, inner_proj_.input_dim)) {
    input_dim = output_dim = inner_proj_.input_dim;
}

Tensor* FeedForward::forward(Ops& ops, Tensor* x) const {
    return output_proj_.forward(ops, activation_.forward(ops, inner_proj_.forward(ops, x)));
}

GatedFeedForward::GatedFeedForward(const Scope& scope)
    : gate_proj_(scope.child<Linear>("gate_proj", scope.size("model_dim"), any_dim)),
      activation_(scope.child<Activation>("gate_activation", any_dim)),
      inner_proj_(scope.child<Linear>("inner_proj", gate_proj_.input_dim, gate_proj_.output_dim)),
      output_proj_(
          scope.child<Linear>("output_proj", gate_proj_.output_dim, gate_proj_.input_dim)) {
    input_dim = output_dim = gate_proj_.input_dim;
}

Tensor* GatedFeedForward::forward(Ops& ops, Tensor* x) const {
    Tensor* gates = activation_.forward(ops, gate_proj_.forward(ops, x));
    return output_proj_.forward(ops, ops.multiply(gates, inner_proj_.forward(ops, x)));
}

}  // namespace unity
