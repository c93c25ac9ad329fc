#pragma once

#include "layers/scope.h"

namespace unity {

// A convolution over time: pointwise, depthwise or dense. Unlike PyTorch's, it takes channels as
// the innermost axis, like every other layer. By default, padded positions count as zero.
class Conv1d : public Layer {
  public:
    explicit Conv1d(const Scope& scope);

    // Puts `extra_left` more zeros before each sequence, which is how a convolution is made causal.
    Seqs forward(Ops& ops, const Seqs& x, int64_t extra_left = 0) const;
    bool keeps_length(int64_t extra_left = 0) const;
    // Returns whether both have the same kernel size, stride and padding.
    bool pools_like(const Conv1d& other) const;
    int64_t kernel_size() const { return kernel_size_; }

    Seqs run(Ops& ops, const Call& call) const override { return forward(ops, call.x); }

  private:
    int64_t kernel_size_;
    int64_t stride_;
    int64_t left_padding_;
    int64_t right_padding_;
    bool is_depthwise_;
    bool reads_padding_;  // Whether padded positions count, as in transformers' adaptor.
    const Matrix* weight_ = nullptr;
    Tensor* taps_ = nullptr;  // A depthwise convolution has this in place of `weight_`.
    Tensor* bias_;
};

}  // namespace unity
