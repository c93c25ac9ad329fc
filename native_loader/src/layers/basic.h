// Layers that map each position on its own.
#pragma once

#include "layers/scope.h"

namespace unity {

class Linear : public Pointwise {
  public:
    explicit Linear(const Scope& scope);
    Tensor* forward(Ops& ops, Tensor* x) const override;

    const Matrix* weight;
    Tensor* bias;  // Or null.

  private:
    bool has_large_inputs_;
};

class Norm : public Pointwise {};

class LayerNorm : public Norm {
  public:
    explicit LayerNorm(const Scope& scope);
    Tensor* forward(Ops& ops, Tensor* x) const override;

  private:
    float eps_;
    Tensor* weight_;
    Tensor* bias_;
};

class RmsNorm : public Norm {
  public:
    explicit RmsNorm(const Scope& scope);
    Tensor* forward(Ops& ops, Tensor* x) const override;

  private:
    float eps_;
    Tensor* weight_;  // With the layer's `scale` folded in.
};

// The running statistics are folded into a scale and a shift at load.
class BatchNorm : public Pointwise {
  public:
    explicit BatchNorm(const Scope& scope);
    Tensor* forward(Ops& ops, Tensor* x) const override;

  private:
    Tensor* scale_ = nullptr;
    Tensor* shift_ = nullptr;
};

class Activation : public Pointwise {
  public:
    explicit Activation(Function function) : function_(function) {}
    Tensor* forward(Ops& ops, Tensor* x) const override;

  private:
    Function function_;
};

class FeedForwardNetwork : public Pointwise {};

class FeedForward : public FeedForwardNetwork {
  public:
    explicit FeedForward(const Scope& scope);
    FeedForward(const Scope& scope, const char* inner, const char* activation, const char* output);
    Tensor* forward(Ops& ops, Tensor* x) const override;

  private:
    const Linear& inner_proj_;
    const Activation& activation_;
    const Linear& output_proj_;
};

// Multiplies the activation of one projection by a second projection.
class GatedFeedForward : public FeedForwardNetwork {
  public:
    explicit GatedFeedForward(const Scope& scope);
    Tensor* forward(Ops& ops, Tensor* x) const override;

  private:
    const Linear& gate_proj_;
    const Activation& activation_;
    const Linear& inner_proj_;
    const Linear& output_proj_;
};

}  // namespace unity
