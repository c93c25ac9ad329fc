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
};

class LayerNorm : public Pointwise {
  public:
    explicit LayerNorm(const Scope& scope);
    Tensor* forward(Ops& ops, Tensor* x) const override;

  private:
    float eps_;
    Tensor* weight_;
    Tensor* bias_;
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

class FeedForward : public Pointwise {
  public:
    explicit FeedForward(const Scope& scope);
    FeedForward(const Scope& scope, const char* inner, const char* activation, const char* output);
    Tensor* forward(Ops& ops, Tensor* x) const override;

  private:
    const Linear& inner_proj_;
    const Activation& activation_;
    const Linear& output_proj_;
};

}  // namespace unity
