#include "layers/hifi_gan.h"

#include <algorithm>
#include <cmath>

namespace unity {
namespace {

// The published code leaves the last activation at PyTorch's default, and so was trained with it.
constexpr float last_slope = 0.01f;
// These limits are far above any real model's. They bound the memory that a file can ask for.
constexpr int64_t max_reach = 1 << 12;
constexpr int64_t max_samples_per_frame = 1 << 12;

float read_slope(const Scope& scope) {
    const float slope = scope.positive_real("slope");
    scope.require(slope <= 1, "slope must be at most 1");
    return slope;
}

Tensor* whole_sequences(const Ops& ops, const Call& call) {
    if (ops.state || !call.x.lens.empty()) {
        bad_input("a vocoder's layer needs whole sequences, and takes no state or padding");
    }
    return call.x.values;
}

}  // namespace

DilatedConv1d::DilatedConv1d(const Scope& scope)
    : kernel_size_(scope.size("kernel_size")), dilation_(scope.size("dilation")) {
    input_dim = scope.size("in_channels");
    output_dim = scope.size("out_channels");
    scope.require(kernel_size_ % 2 == 1, "kernel_size must be odd");
    scope.require(kernel_size_ * dilation_ <= max_reach, "its kernel is too wide");
    weight_ = scope.matrix("weight", {output_dim, input_dim, kernel_size_});
    bias_ = scope.vector("bias", {output_dim});
}

Tensor* DilatedConv1d::forward(Ops& ops, Tensor* x, float slope, Tensor* residual) const {
    return ops.convolve(*weight_, x, {kernel_size_, dilation_, slope, bias_, residual});
}

Seqs DilatedConv1d::run(Ops& ops, const Call& call) const {
    return {forward(ops, whole_sequences(ops, call), 1), {}};
}

ConvTranspose1d::ConvTranspose1d(const Scope& scope)
    : kernel_size_(scope.size("kernel_size")), stride_(scope.size("stride")) {
    input_dim = scope.size("in_channels");
    output_dim = scope.size("out_channels");
    scope.require(kernel_size_ >= stride_, "kernel_size must not be less than stride");
    scope.require(kernel_size_ <= max_reach, "its kernel is too wide");
    weight_ = scope.matrix("weight", {kernel_size_ * output_dim, input_dim});
    bias_ = scope.vector("bias", {output_dim});
}

Tensor* ConvTranspose1d::forward(Ops& ops, Tensor* x, float slope) const {
    Tensor* windows = ops.convolve(*weight_, x, {1, 1, slope, nullptr, nullptr});
    return ops.overlap_add(windows, stride_, (kernel_size_ - stride_) / 2, bias_);
}

Seqs ConvTranspose1d::run(Ops& ops, const Call& call) const {
    return {forward(ops, whole_sequences(ops, call), 1), {}};
}

HifiGanResidualBlock::HifiGanResidualBlock(const Scope& scope) : slope_(read_slope(scope)) {
    input_dim = output_dim = scope.size("model_dim");
    convs1_ = scope.list<DilatedConv1d>("convs1", input_dim);
    convs2_ = scope.list<DilatedConv1d>("convs2", input_dim);
    scope.require(convs1_.size() == convs2_.size(), "its convolutions must come in pairs");
}

Tensor* HifiGanResidualBlock::forward(Ops& ops, Tensor* x) const {
    for (size_t i = 0; i < convs1_.size(); ++i) {
        x = convs2_[i]->forward(ops, convs1_[i]->forward(ops, x, slope_), slope_, x);
    }
    return x;
}

int64_t HifiGanResidualBlock::reach() const {
    int64_t total = 0;
    for (size_t i = 0; i < convs1_.size(); ++i) total += convs1_[i]->reach() + convs2_[i]->reach();
    return total;
}

Seqs HifiGanResidualBlock::run(Ops& ops, const Call& call) const {
    return {forward(ops, whole_sequences(ops, call)), {}};
}

HifiGan::HifiGan(const Scope& scope)
    : slope_(read_slope(scope)), conv_pre_(scope.child<DilatedConv1d>("conv_pre", any_dim)) {
    const int64_t blocks_per_stage = scope.size("blocks_per_stage");
    int64_t dim = conv_pre_.output_dim;
    double frames_reached = conv_pre_.reach();
    while (scope.has_layer(concat("upsampler.", stages_.size()))) {
        const int64_t index = stages_.size();
        Stage stage{scope.child<ConvTranspose1d>(concat("upsampler.", index), dim, any_dim), {}};
        dim = stage.upsampler.output_dim;
        frames_reached += static_cast<double>(stage.upsampler.reach()) / samples_per_frame;
        samples_per_frame *= stage.upsampler.stride();
        scope.require(samples_per_frame <= max_samples_per_frame, "it upsamples too much");
        int64_t widest = 0;
        for (int64_t i = 0; i < blocks_per_stage; ++i) {
            const std::string key = concat("resblocks.", index * blocks_per_stage + i);
            stage.blocks.push_back(&scope.child<HifiGanResidualBlock>(key, dim));
            widest = std::max(widest, stage.blocks.back()->reach());
        }
        frames_reached += static_cast<double>(widest) / samples_per_frame;
        stages_.push_back(std::move(stage));
    }
    conv_post_ = &scope.child<DilatedConv1d>("conv_post", dim, 1);
    frames_reached += static_cast<double>(conv_post_->reach()) / samples_per_frame;
    reach = std::ceil(frames_reached);
    scope.require(reach <= max_reach, "its kernels are too wide");
    input_dim = conv_pre_.input_dim;
    output_dim = 1;
}

Tensor* HifiGan::forward(Ops& ops, Tensor* frames) const {
    Tensor* x = conv_pre_.forward(ops, frames, 1);
    for (const Stage& stage : stages_) {
        x = stage.upsampler.forward(ops, x, slope_);
        Tensor* sum = nullptr;
        for (const HifiGanResidualBlock* block : stage.blocks) {
            Tensor* y = block->forward(ops, x);
            sum = sum ? ops.add(sum, y) : y;
        }
        x = ops.scale(sum, 1.0f / stage.blocks.size());
    }
    return ops.tanh(conv_post_->forward(ops, x, last_slope));
}

Seqs HifiGan::run(Ops& ops, const Call& call) const {
    return {forward(ops, whole_sequences(ops, call)), {}};
}

}  // namespace unity
