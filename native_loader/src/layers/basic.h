// Layers that map each position on its own.
#pragma once

#include "scope.h"

namespace unity {

class Linear : public Pointwise {
  public:
    explicit Linear(const Scope& scope);
    ggml_tensor* forward(Graph& graph, ggml_tensor* x) const override;

    const Matrix* weight;
    ggml_tensor* bias;  // Or null.
};

class LayerNorm : public Pointwise {
  public:
    explicit LayerNorm(const Scope& scope);
    ggml_tensor* forward(Graph& graph, ggml_tensor* x) const override;

  private:
    float eps_;
    ggml_tensor* weight_;
    ggml_tensor* bias_;
};

// The running statistics are folded into a scale and a shift at load.
class BatchNorm : public Pointwise {
  public:
    explicit BatchNorm(const Scope& scope);
    ggml_tensor* forward(Graph& graph, ggml_tensor* x) const override;

  private:
    ggml_tensor* scale_ = nullptr;
    ggml_tensor* shift_ = nullptr;
};

class Activation : public Pointwise {
  public:
    explicit Activation(Function function) : function_(function) {}
    ggml_tensor* forward(Graph& graph, ggml_tensor* x) const override;

  private:
    Function function_;
};

class FeedForward : public Pointwise {
  public:
    explicit FeedForward(const Scope& scope);
    FeedForward(const Scope& scope, const char* inner, const char* activation, const char* output);
    ggml_tensor* forward(Graph& graph, ggml_tensor* x) const override;

  private:
    const Linear& inner_proj_;
    const Activation& activation_;
    const Linear& output_proj_;
};

// The first half of each position, gated by the sigmoid of the second.
ggml_tensor* glu(Graph& graph, ggml_tensor* x);

}  // namespace unity
