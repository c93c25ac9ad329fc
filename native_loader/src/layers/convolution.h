#pragma once

#include <algorithm>

#include "layers/layer.h"

namespace unity {

// A convolution over time: pointwise, depthwise or dense. Unlike PyTorch's, it takes channels as
// the innermost axis, like every other layer. By default, padded positions count as zero.
class Conv1d : public Layer {
  public:
    explicit Conv1d(const Scope& scope) : Layer(scope, "in_channels", "out_channels") {
        const auto* named_padding = std::get_if<std::string>(scope.find("padding"));
        const bool is_same = named_padding && *named_padding == "same";
        right_padding_ = is_same ? kernel_size / 2 : scope.integer("padding");
        left_padding_ = is_same ? (kernel_size - 1) / 2 : right_padding_;
        scope.require(right_padding_ < kernel_size, "padding must be less than kernel_size");
        scope.require(scope.size("dilation") == 1, "dilation must be 1");
        if (!is_depthwise_) {
            Shape shape = {output_dim, input_dim};
            if (kernel_size > 1) shape.push_back(kernel_size);
            weight_ = scope.matrix("weight", shape);
            return;
        }
        scope.require(scope.size("groups") == input_dim && output_dim == input_dim && stride_ == 1,
                      "a grouped convolution must be depthwise, with a stride of 1");
        // Channels are the innermost axis of the taps too.
        const std::vector<float> taps = scope.values("weight", {output_dim, kernel_size});
        std::vector<float> transposed(taps.size());
        for (size_t i = 0; i < taps.size(); ++i) {
            transposed[i % kernel_size * output_dim + i / kernel_size] = taps[i];
        }
        taps_ = scope.weights().constant(transposed);
    }

    // Puts `extra_left` more zeros before each sequence, which is how a convolution is made causal.
    Seqs forward(Ops& ops, const Seqs& x, int64_t extra_left = 0) const {
        const int64_t left = left_padding_ + extra_left;
        const auto output_len = [&](int64_t len) {
            if (left + len + right_padding_ < kernel_size) {
                bad_input("a sequence of ", len, " is too short for a kernel of ", kernel_size);
            }
            return (left + len + right_padding_ - kernel_size) / stride_ + 1;
        };
        const int64_t time = output_len(x.time());
        std::vector<int32_t> lens;
        for (const int32_t len : x.lens) {
            // transformers masks as if the padding were half the kernel, whatever it is.
            const int64_t masked = std::min(time, (len - kernel_size % 2) / stride_ + 1);
            lens.push_back(reads_padding_ ? masked : output_len(len));
        }

        Tensor* padded = x.values;
        if (kernel_size > 1) {
            if (ops.state) bad_input("a convolution needs the whole sequence, and takes no state");
            if (!reads_padding_) padded = ops.zero_padding(x);
            padded = ops.pad(padded, left, right_padding_);
        }
        if (!is_depthwise_) {
            return {ops.project(*weight_, ops.windows(padded, kernel_size, stride_), bias_), lens};
        }
        Tensor* y = ops.convolve_depthwise(padded, taps_);
        return {bias_ ? ops.add(y, bias_) : y, lens};
    }

    bool keeps_length(int64_t extra_left = 0) const {
        return stride_ == 1 && left_padding_ + right_padding_ + extra_left == kernel_size - 1;
    }

    bool halves_length() const {
        return stride_ == 2 && left_padding_ + right_padding_ == kernel_size - 1;
    }

    bool pools_like(const Conv1d& other) const {
        return kernel_size == other.kernel_size && stride_ == other.stride_ &&
               left_padding_ == other.left_padding_ && right_padding_ == other.right_padding_;
    }

    Seqs run(Ops& ops, const Call& call) const override { return forward(ops, call.x); }

    const int64_t kernel_size = scope_.size("kernel_size");

  private:
    int64_t stride_ = scope_.size("stride");
    int64_t left_padding_;
    int64_t right_padding_;
    bool is_depthwise_ = scope_.size("groups") > 1;
    // Whether padded positions count, as in transformers' adaptor.
    bool reads_padding_ = scope_.flag("reads_padding", false);
    const Matrix* weight_ = nullptr;
    Tensor* taps_ = nullptr;  // A depthwise convolution has this in place of `weight_`.
    Tensor* bias_ = scope_.flag("bias") ? scope_.vector("bias", {output_dim}) : nullptr;
};

}  // namespace unity
