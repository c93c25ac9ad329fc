// HiFi-GAN's generator, which turns frames of features into samples.
#pragma once

#include "layers/scope.h"

namespace unity {

// A dense convolution that keeps the length. A leaky ReLU before it is computed with it.
class DilatedConv1d : public Layer {
  public:
    explicit DilatedConv1d(const Scope& scope);

    // A `slope` of 1 leaves `x` as it is. `residual` is added to the result, unless it is null.
    Tensor* forward(Ops& ops, Tensor* x, float slope, Tensor* residual = nullptr) const;
    // Returns how many positions on each side of an output affect it.
    int64_t reach() const { return kernel_size_ / 2 * dilation_; }

    Seqs run(Ops& ops, const Call& call) const override;

  private:
    int64_t kernel_size_;
    int64_t dilation_;
    const Matrix* weight_;
    Tensor* bias_;
};

// Gives `stride` positions for each position that it takes. Its matrix holds the rows of the first
// tap, then those of the second, and so on.
class ConvTranspose1d : public Layer {
  public:
    explicit ConvTranspose1d(const Scope& scope);

    Tensor* forward(Ops& ops, Tensor* x, float slope) const;
    // Returns how many positions of the input affect each output.
    int64_t reach() const { return (kernel_size_ - 1) / stride_ + 1; }
    int64_t stride() const { return stride_; }

    Seqs run(Ops& ops, const Call& call) const override;

  private:
    int64_t kernel_size_;
    int64_t stride_;
    const Matrix* weight_;
    Tensor* bias_;
};

class HifiGanResidualBlock : public Layer {
  public:
    explicit HifiGanResidualBlock(const Scope& scope);

    Tensor* forward(Ops& ops, Tensor* x) const;
    int64_t reach() const;

    Seqs run(Ops& ops, const Call& call) const override;

  private:
    float slope_;
    std::vector<const DilatedConv1d*> convs1_;
    std::vector<const DilatedConv1d*> convs2_;
};

class HifiGan : public Layer {
  public:
    explicit HifiGan(const Scope& scope);

    // Returns the sound as `[1, samples, batch]`.
    Tensor* forward(Ops& ops, Tensor* frames) const;

    Seqs run(Ops& ops, const Call& call) const override;

    int64_t samples_per_frame = 1;
    int64_t reach = 0;  // How many frames on each side of a sample affect it.

  private:
    struct Stage {
        const ConvTranspose1d& upsampler;
        std::vector<const HifiGanResidualBlock*> blocks;
    };

    float slope_;
    const DilatedConv1d& conv_pre_;
    std::vector<Stage> stages_;
    const DilatedConv1d* conv_post_;
};

}  // namespace unity
