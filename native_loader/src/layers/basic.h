// Layers that map each position on its own.
#pragma once

#include <cmath>

#include "layers/layer.h"

namespace unity {

class Linear : public Pointwise {
  public:
    explicit Linear(const Scope& scope) : Pointwise(scope, "input_dim", "output_dim") {}

    Tensor* forward(Ops& ops, Tensor* x) const override {
        return has_large_inputs_ ? ops.project_large(*weight, x, bias)
                                 : ops.project(*weight, x, bias);
    }

    const Matrix* weight = scope_.matrix("weight", {output_dim, input_dim});
    Tensor* bias = scope_.flag("bias") ? scope_.vector("bias", {output_dim}) : nullptr;

  private:
    bool has_large_inputs_ = scope_.flag("large_inputs", false);
};

class Norm : public Pointwise {
  public:
    explicit Norm(const Scope& scope) : Pointwise(scope, "normalized_shape") {}

  protected:
    float eps_ = scope_.positive_real("eps");
};

class LayerNorm : public Norm {
  public:
    using Norm::Norm;

    Tensor* forward(Ops& ops, Tensor* x) const override {
        return ops.layer_norm(x, weight_, bias_, eps_);
    }

  private:
    Tensor* weight_ = scope_.vector("weight", {input_dim});
    Tensor* bias_ = scope_.flag("bias", true) ? scope_.vector("bias", {input_dim}) : nullptr;
};

class RmsNorm : public Norm {
  public:
    explicit RmsNorm(const Scope& scope) : Norm(scope) {
        const float scale = scope.positive_real("scale");
        std::vector<float> weight = scope.values("weight", {input_dim});
        for (float& value : weight) value *= scale;
        weight_ = scope.weights().constant(weight);
    }

    Tensor* forward(Ops& ops, Tensor* x) const override { return ops.rms_norm(x, weight_, eps_); }

  private:
    Tensor* weight_;  // With the layer's `scale` folded in.
};

// The running statistics are folded into a scale and a shift at load.
class BatchNorm : public Pointwise {
  public:
    explicit BatchNorm(const Scope& scope) : Pointwise(scope, "num_features") {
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

    Tensor* forward(Ops& ops, Tensor* x) const override {
        return ops.add(ops.multiply(x, scale_), shift_);
    }

  private:
    Tensor* scale_ = nullptr;
    Tensor* shift_ = nullptr;
};

class Activation : public Pointwise {
  public:
    Activation(const Scope& scope, Function function) : Pointwise(scope), function_(function) {}

    Tensor* forward(Ops& ops, Tensor* x) const override { return ops.activate(function_, x); }

  private:
    Function function_;
};

class FeedForwardNetwork : public Pointwise {
  public:
    explicit FeedForwardNetwork(const Scope& scope) : Pointwise(scope, "model_dim") {}
};

class FeedForward : public FeedForwardNetwork {
  public:
    explicit FeedForward(const Scope& scope, const char* inner = "inner_proj",
                         const char* activation = "inner_activation",
                         const char* output = "output_proj")
        : FeedForwardNetwork(scope),
          inner_proj_(child<Linear>(inner, input_dim, any_dim)),
          activation_(child<Activation>(activation)),
          output_proj_(child<Linear>(output, inner_proj_.output_dim, output_dim)) {}

    Tensor* forward(Ops& ops, Tensor* x) const override {
        return output_proj_.forward(ops, activation_.forward(ops, inner_proj_.forward(ops, x)));
    }

  private:
    const Linear& inner_proj_;
    const Activation& activation_;
    const Linear& output_proj_;
};

// Multiplies the activation of one projection by a second projection.
class GatedFeedForward : public FeedForwardNetwork {
  public:
    using FeedForwardNetwork::FeedForwardNetwork;

    Tensor* forward(Ops& ops, Tensor* x) const override {
        Tensor* gates = activation_.forward(ops, gate_proj_.forward(ops, x));
        return output_proj_.forward(ops, ops.multiply(gates, inner_proj_.forward(ops, x)));
    }

  private:
    const Linear& gate_proj_ = child<Linear>("gate_proj", input_dim, any_dim);
    const Activation& activation_ = child<Activation>("gate_activation");
    const Linear& inner_proj_ = child<Linear>("inner_proj", input_dim, gate_proj_.output_dim);
    const Linear& output_proj_ = child<Linear>("output_proj", gate_proj_.output_dim, output_dim);
};

}  // namespace unity
