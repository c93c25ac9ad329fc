#include "layers/convolution.h"

#include <algorithm>

namespace unity {

Conv1d::Conv1d(const Scope& scope)
    : kernel_size_(scope.size("kernel_size")),
      stride_(scope.size("stride")),
      is_depthwise_(scope.size("groups") > 1),
      reads_padding_(scope.flag("reads_padding", false)) {
    input_dim = scope.size("in_channels");
    output_dim = scope.size("out_channels");
    const auto* named_padding = std::get_if<std::string>(scope.find("padding"));
    const bool is_same = named_padding && *named_padding == "same";
    right_padding_ = is_same ? kernel_size_ / 2 : scope.integer("padding");
    left_padding_ = is_same ? (kernel_size_ - 1) / 2 : right_padding_;
    scope.require(right_padding_ < kernel_size_, "padding must be less than kernel_size");
    scope.require(scope.size("dilation") == 1, "dilation must be 1");
    bias_ = scope.flag("bias") ? scope.vector("bias", {output_dim}) : nullptr;
    if (!is_depthwise_) {
        Shape shape = {output_dim, input_dim};
        if (kernel_size_ > 1) shape.push_back(kernel_size_);
        weight_ = scope.matrix("weight", shape);
        return;
    }
    scope.require(scope.size("groups") == input_dim && output_dim == input_dim && stride_ == 1,
                  "a grouped convolution must be depthwise, with a stride of 1");
    // Channels are the innermost axis of the taps too.
    const std::vector<float> taps = scope.values("weight", {output_dim, kernel_size_});
    std::vector<float> transposed(taps.size());
    for (size_t i = 0; i < taps.size(); ++i) {
        transposed[i % kernel_size_ * output_dim + i / kernel_size_] = taps[i];
    }
    taps_ = scope.weights().constant(transposed);
}

bool Conv1d::keeps_length(int64_t extra_left) const {
    return stride_ == 1 && left_padding_ + right_padding_ + extra_left == kernel_size_ - 1;
}

bool Conv1d::pools_like(const Conv1d& other) const {
    return kernel_size_ == other.kernel_size_ && stride_ == other.stride_ &&
           left_padding_ == other.left_padding_ && right_padding_ == other.right_padding_;
}

Seqs Conv1d::forward(Ops& ops, const Seqs& x, int64_t extra_left) const {
    const int64_t left = left_padding_ + extra_left;
    const auto output_len = [&](int64_t len) {
        if (left + len + right_padding_ < kernel_size_) {
            bad_input("a sequence of ", len, " is too short for a kernel of ", kernel_size_);
        }
        return (left + len + right_padding_ - kernel_size_) / stride_ + 1;
    };
    const int64_t time = output_len(x.time());
    std::vector<int32_t> lens;
    for (const int32_t len : x.lens) {
        // transformers masks as if the padding were half the kernel, whatever it is.
        const int64_t masked = std::min(time, (len - kernel_size_ % 2) / stride_ + 1);
        lens.push_back(reads_padding_ ? masked : output_len(len));
    }

    Tensor* padded = x.values;
    if (kernel_size_ > 1) {
        if (ops.state) bad_input("a convolution needs the whole sequence, and takes no state");
        if (!reads_padding_) padded = ops.zero_padding(x);
        padded = ops.pad(padded, left, right_padding_);
    }
    if (!is_depthwise_) {
        return {ops.project(*weight_, ops.windows(padded, kernel_size_, stride_), bias_), lens};
    }
    Tensor* y = ops.convolve_depthwise(padded, taps_);
    return {bias_ ? ops.add(y, bias_) : y, lens};
}

}  // namespace unity
