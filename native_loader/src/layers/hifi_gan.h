// HiFi-GAN's generator, which turns frames of features into samples.
#pragma once

#include <algorithm>
#include <cmath>

#include "layers/layer.h"

namespace unity {

class VocoderLayer : public Layer {
  public:
    using Layer::Layer;

    virtual Tensor* forward(Ops& ops, Tensor* x) const = 0;

    Seqs run(Ops& ops, const Call& call) const final {
        if (ops.state || !call.x.lens.empty()) {
            bad_input("a vocoder's layer needs whole sequences, and takes no state or padding");
        }
        return {forward(ops, call.x.values), {}};
    }

  protected:
    // These limits are far above any real model's. They bound the memory that a file can ask for.
    static constexpr int64_t max_reach = 1 << 12;
    static constexpr int64_t max_samples_per_frame = 1 << 12;

    float read_slope() const {
        const float slope = scope_.positive_real("slope");
        scope_.require(slope <= 1, "slope must be at most 1");
        return slope;
    }
};

// A dense convolution that keeps the length. A leaky ReLU before it is computed with it.
class DilatedConv1d : public VocoderLayer {
  public:
    explicit DilatedConv1d(const Scope& scope)
        : VocoderLayer(scope, "in_channels", "out_channels") {
        scope.require(kernel_size_ % 2 == 1, "kernel_size must be odd");
        scope.require(kernel_size_ * dilation_ <= max_reach, "its kernel is too wide");
        weight_ = scope.matrix("weight", {output_dim, input_dim, kernel_size_});
    }

    Tensor* forward(Ops& ops, Tensor* x) const override { return forward(ops, x, 1); }
    // A `slope` of 1 leaves `x` as it is. `residual` is added to the result, unless it is null.
    Tensor* forward(Ops& ops, Tensor* x, float slope, Tensor* residual = nullptr) const {
        return ops.convolve(*weight_, x, {kernel_size_, dilation_, slope, bias_, residual});
    }

    // Returns how many positions on each side of an output affect it.
    int64_t reach() const { return kernel_size_ / 2 * dilation_; }

  private:
    int64_t kernel_size_ = scope_.size("kernel_size");
    int64_t dilation_ = scope_.size("dilation");
    const Matrix* weight_;
    Tensor* bias_ = scope_.vector("bias", {output_dim});
};

// Gives `stride` positions for each position that it takes. Its matrix holds the rows of the first
// tap, then those of the second, and so on.
class ConvTranspose1d : public VocoderLayer {
  public:
    explicit ConvTranspose1d(const Scope& scope)
        : VocoderLayer(scope, "in_channels", "out_channels") {
        scope.require(kernel_size_ >= stride, "kernel_size must not be less than stride");
        scope.require(kernel_size_ <= max_reach, "its kernel is too wide");
        weight_ = scope.matrix("weight", {kernel_size_ * output_dim, input_dim});
    }

    Tensor* forward(Ops& ops, Tensor* x) const override { return forward(ops, x, 1); }
    Tensor* forward(Ops& ops, Tensor* x, float slope) const {
        Tensor* windows = ops.convolve(*weight_, x, {1, 1, slope, nullptr, nullptr});
        return ops.overlap_add(windows, stride, (kernel_size_ - stride) / 2, bias_);
    }

    // Returns how many positions of the input affect each output.
    int64_t reach() const { return (kernel_size_ - 1) / stride + 1; }

    const int64_t stride = scope_.size("stride");

  private:
    int64_t kernel_size_ = scope_.size("kernel_size");
    const Matrix* weight_;
    Tensor* bias_ = scope_.vector("bias", {output_dim});
};

class HifiGanResidualBlock : public VocoderLayer {
  public:
    explicit HifiGanResidualBlock(const Scope& scope) : VocoderLayer(scope, "model_dim") {
        scope.require(convs1_.size() == convs2_.size(), "its convolutions must come in pairs");
    }

    Tensor* forward(Ops& ops, Tensor* x) const override {
        for (size_t i = 0; i < convs1_.size(); ++i) {
            x = convs2_[i]->forward(ops, convs1_[i]->forward(ops, x, slope_), slope_, x);
        }
        return x;
    }

    int64_t reach() const {
        int64_t total = 0;
        for (size_t i = 0; i < convs1_.size(); ++i)
            total += convs1_[i]->reach() + convs2_[i]->reach();
        return total;
    }

  private:
    float slope_ = read_slope();
    std::vector<const DilatedConv1d*> convs1_ = list<DilatedConv1d>("convs1");
    std::vector<const DilatedConv1d*> convs2_ = list<DilatedConv1d>("convs2");
};

class HifiGan : public VocoderLayer {
  public:
    explicit HifiGan(const Scope& scope) : VocoderLayer(scope) {
        const int64_t blocks_per_stage = scope.size("blocks_per_stage");
        int64_t dim = conv_pre_.output_dim;
        double frames_reached = conv_pre_.reach();
        while (scope.has_layer(concat("upsampler.", stages_.size()))) {
            const int64_t index = stages_.size();
            Stage stage{child<ConvTranspose1d>(concat("upsampler.", index), dim, any_dim), {}};
            dim = stage.upsampler.output_dim;
            frames_reached += static_cast<double>(stage.upsampler.reach()) / samples_per_frame;
            samples_per_frame *= stage.upsampler.stride;
            scope.require(samples_per_frame <= max_samples_per_frame, "it upsamples too much");
            int64_t widest = 0;
            for (int64_t i = 0; i < blocks_per_stage; ++i) {
                const std::string key = concat("resblocks.", index * blocks_per_stage + i);
                stage.blocks.push_back(&child<HifiGanResidualBlock>(key, dim));
                widest = std::max(widest, stage.blocks.back()->reach());
            }
            frames_reached += static_cast<double>(widest) / samples_per_frame;
            stages_.push_back(std::move(stage));
        }
        conv_post_ = &child<DilatedConv1d>("conv_post", dim, 1);
        frames_reached += static_cast<double>(conv_post_->reach()) / samples_per_frame;
        reach = std::ceil(frames_reached);
        scope.require(reach <= max_reach, "its kernels are too wide");
        input_dim = conv_pre_.input_dim;
        output_dim = 1;
    }

    // Returns the sound as `[1, samples, batch]`.
    Tensor* forward(Ops& ops, Tensor* frames) const override {
        Tensor* x = conv_pre_.forward(ops, frames);
        for (const Stage& stage : stages_) {
            x = stage.upsampler.forward(ops, x, slope_);
            Tensor* sum = nullptr;
            for (const HifiGanResidualBlock* block : stage.blocks) {
                Tensor* y = block->forward(ops, x);
                sum = sum ? ops.add(sum, y) : y;
            }
            x = ops.scale(sum, 1.0f / stage.blocks.size());
        }
        // The published code leaves this slope at PyTorch's default, and so was trained with it.
        constexpr float last_slope = 0.01f;
        return ops.tanh(conv_post_->forward(ops, x, last_slope));
    }

    int64_t samples_per_frame = 1;
    int64_t reach = 0;  // How many frames on each side of a sample affect it.

  private:
    struct Stage {
        const ConvTranspose1d& upsampler;
        std::vector<const HifiGanResidualBlock*> blocks;
    };

    float slope_ = read_slope();
    const DilatedConv1d& conv_pre_ = child<DilatedConv1d>("conv_pre", any_dim);
    std::vector<Stage> stages_;
    const DilatedConv1d* conv_post_;
};

}  // namespace unity
