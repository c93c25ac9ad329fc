#include "layers/basic.h"

#include <cmath>

namespace unity {

ggml_tensor* glu(Graph& graph, ggml_tensor* x) {
    const int64_t dim = x->ne[0] / 2;
    if (const Kernels* kernels = graph.kernels()) {
        return graph.map_positions(
            x, dim, [=](const float* both, float* y) { kernels->gate(both, both + dim, dim, y); });
    }
    const auto half = [&](size_t offset_bytes) {
        return ggml_view_3d(graph, x, dim, x->ne[1], x->ne[2], x->nb[1], x->nb[2], offset_bytes);
    };
    return ggml_mul(graph, ggml_sigmoid(graph, ggml_cont(graph, half(dim * sizeof(float)))),
                    half(0));
}

Linear::Linear(const Scope& scope) {
    input_dim = scope.size("input_dim");
    output_dim = scope.size("output_dim");
    weight = scope.matrix("weight", {output_dim, input_dim});
    bias = scope.flag("bias") ? scope.vector("bias", {output_dim}) : nullptr;
}

ggml_tensor* Linear::forward(Graph& graph, ggml_tensor* x) const {
    return weight->project(graph, x, bias);
}

LayerNorm::LayerNorm(const Scope& scope) : eps_(scope.positive_real("eps")) {
    input_dim = output_dim = scope.size("normalized_shape");
    weight_ = scope.vector("weight", {input_dim});
    bias_ = scope.flag("bias", true) ? scope.vector("bias", {input_dim}) : nullptr;
}

ggml_tensor* LayerNorm::forward(Graph& graph, ggml_tensor* x) const {
    if (const Kernels* kernels = graph.kernels()) {
        return graph.map_positions(x, input_dim, [=](const float* position, float* y) {
            kernels->layer_norm(position, input_dim, eps_, floats(weight_),
                                bias_ ? floats(bias_) : nullptr, y);
        });
    }
    x = ggml_mul(graph, ggml_norm(graph, x, eps_), weight_);
    return bias_ ? ggml_add(graph, x, bias_) : x;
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

ggml_tensor* BatchNorm::forward(Graph& graph, ggml_tensor* x) const {
    return ggml_add(graph, ggml_mul(graph, x, scale_), shift_);
}

ggml_tensor* Activation::forward(Graph& graph, ggml_tensor* x) const {
    if (const Kernels* kernels = graph.kernels()) {
        return graph.map_positions(x, x->ne[0], [=](const float* position, float* y) {
            kernels->activate(function_, position, x->ne[0], y);
        });
    }
    // `ggml_gelu` would round through f16.
    return function_ == Function::relu   ? ggml_relu(graph, x)
           : function_ == Function::silu ? ggml_silu(graph, x)
                                         : ggml_gelu_erf(graph, x);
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

ggml_tensor* FeedForward::forward(Graph& graph, ggml_tensor* x) const {
    return output_proj_.forward(graph, activation_.forward(graph, inner_proj_.forward(graph, x)));
}

}  // namespace unity
