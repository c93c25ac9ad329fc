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
    const bool is_same = named_padding && *named_padding == "same" && kernel_size_ % 2 == 1;
    padding_ = is_same ? kernel_size_ / 2 : scope.integer("padding");
    scope.require(padding_ < kernel_size_, "padding must be less than kernel_size");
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
    // The kernels take channels as the innermost axis of the taps too.
    const std::vector<float> taps = scope.values("weight", {output_dim, kernel_size_});
    std::vector<float> transposed(taps.size());
    for (size_t i = 0; i < taps.size(); ++i) {
        transposed[i % kernel_size_ * output_dim + i / kernel_size_] = taps[i];
    }
    taps_ = scope.weights().constant(transposed);
}

bool Conv1d::keeps_length(int64_t extra_left) const {
    return stride_ == 1 && 2 * padding_ + extra_left == kernel_size_ - 1;
}

bool Conv1d::pools_like(const Conv1d& other) const {
    return kernel_size_ == other.kernel_size_ && stride_ == other.stride_ &&
           padding_ == other.padding_;
}

ggml_tensor* Conv1d::depthwise(Graph& graph, ggml_tensor* x) const {
    if (const Kernels* kernels = graph.kernels()) {
        const int64_t time = x->ne[1] - kernel_size_ + 1;
        const auto convolve = [=](ggml_tensor* y, int64_t i) {
            const float* window = floats(x) + (i / time * x->ne[1] + i % time) * input_dim;
            kernels->convolve(window, floats(taps_), kernel_size_, input_dim,
                              floats(y) + i * input_dim);
        };
        return graph.for_each(time * x->ne[2], {input_dim, time, x->ne[2]}, {x}, convolve);
    }
    // Both as views: [taps, 1, 1, channels] and [time, 1, channels, batch].
    ggml_tensor* kernel = ggml_reshape_3d(graph, taps_, 1, input_dim, kernel_size_);
    kernel = ggml_permute(graph, kernel, 2, 3, 0, 1);
    ggml_tensor* image = ggml_reshape_4d(graph, x, input_dim, x->ne[1], 1, x->ne[2]);
    image = ggml_permute(graph, image, 2, 0, 1, 3);
    // `ggml_conv_1d_dw` would round through f16.
    ggml_tensor* y = ggml_conv_2d_dw_direct(graph, kernel, image, 1, 1, 0, 0, 1, 1);
    return ggml_cont_3d(graph, ggml_permute(graph, y, 1, 2, 0, 3), input_dim, y->ne[0], x->ne[2]);
}

// [channels, time, batch] -> [channels * taps, output time, batch]
ggml_tensor* Conv1d::unfold(Graph& graph, ggml_tensor* x) const {
    if (kernel_size_ == 1 && stride_ == 1) return x;
    // Only the kernel's shape is read. `ggml_conv_1d` would unfold to f16.
    ggml_tensor* kernel = ggml_new_tensor_2d(graph, GGML_TYPE_F32, kernel_size_, input_dim);
    ggml_tensor* by_channel = ggml_cont(graph, ggml_transpose(graph, x));
    return ggml_im2col(graph, kernel, by_channel, stride_, 0, 0, 0, 1, 0, false, GGML_TYPE_F32);
}

Seqs Conv1d::forward(Graph& graph, const Seqs& x, int64_t extra_left) const {
    const int64_t left = padding_ + extra_left;
    const auto output_len = [&](int64_t len) {
        if (left + len + padding_ < kernel_size_) {
            bad_input("a sequence of ", len, " is too short for a kernel of ", kernel_size_);
        }
        return (left + len + padding_ - kernel_size_) / stride_ + 1;
    };
    const int64_t time = output_len(x.time());
    std::vector<int32_t> lens;
    for (const int32_t len : x.lens) {
        // transformers masks as if the padding were half the kernel, whatever it is.
        const int64_t masked = std::min(time, (len - kernel_size_ % 2) / stride_ + 1);
        lens.push_back(reads_padding_ ? masked : output_len(len));
    }

    ggml_tensor* padded = x.values;
    if (kernel_size_ > 1) {
        if (graph.state()) bad_input("a convolution needs the whole sequence, and takes no state");
        if (!reads_padding_) padded = graph.zero_padding(x);
        padded = ggml_pad_ext(graph, padded, 0, 0, left, padding_, 0, 0, 0, 0);
    }
    if (!is_depthwise_) return {weight_->project(graph, unfold(graph, padded), bias_), lens};
    ggml_tensor* y = depthwise(graph, padded);
    return {bias_ ? ggml_add(graph, y, bias_) : y, lens};
}

}  // namespace unity
