#pragma once

#include "compute/ops.h"

namespace unity {

// Every operation in stock ggml nodes. This is the plain statement of each, against which the
// faster implementations are tested.
class GgmlOps : public Ops {
  public:
    using Ops::Ops;

    Tensor* project_large(const Matrix& weight, Tensor* x, Tensor* bias) override;
    Tensor* look_up(const Matrix& table, Tensor* indices) override;
    Tensor* select_rows(Tensor* x, Tensor* indices) override;
    Tensor* add(Tensor* x, Tensor* y) override;
    Tensor* multiply(Tensor* x, Tensor* y) override;
    Tensor* scale(Tensor* x, float factor) override;
    Tensor* layer_norm(Tensor* x, Tensor* weight, Tensor* bias, float eps) override;
    Tensor* rms_norm(Tensor* x, Tensor* weight, float eps) override;
    Tensor* activate(Function function, Tensor* x) override;
    Tensor* tanh(Tensor* x) override;
    Tensor* gate(Tensor* x) override;
    Tensor* join_features(Tensor* x, Tensor* y) override;
    Tensor* pad(Tensor* x, int64_t before, int64_t after) override;
    Tensor* join_positions(Tensor* x, int64_t count) override;
    Tensor* windows(Tensor* x, int64_t size, int64_t stride) override;
    Tensor* convolve_depthwise(Tensor* x, Tensor* taps) override;
    Tensor* convolve(const Matrix& weight, Tensor* x, const Convolution& convolution) override;
    Tensor* overlap_add(Tensor* windows, int64_t stride, int64_t trim, Tensor* bias) override;
    std::vector<Scores> best_tokens(const Matrix& weight, Tensor* bias, Tensor* hidden,
                                    const std::vector<Query>& queries, bool exact) override;

    // These are defined in `attention.cpp`.
    Tensor* attend(const Queries& queries, const KeysAndValues& memory) override;
    Tensor* attend_cached(const Queries& queries, const CachedRows& memory) override;
    Tensor* attend_alibi(const AlibiInputs& inputs) override;
    void remember(KeyValueCache& cache, const std::vector<int32_t>& rows,
                  const KeysAndValues& added) override;
    KeysAndValues recall(const CachedRows& memory) override;
    Tensor* attention_weights(const Queries& queries, const Seqs& keys) override;
    Tensor* split_heads(Tensor* x, int64_t num_heads) override;

  protected:
    Tensor* product(const Matrix& weight, Tensor* x, Tensor* bias) override;
    // Returns `columns` in the type in which they are multiplied by the weights.
    virtual Tensor* inputs_for(const Matrix& weight, Tensor* columns);
    // Returns the dot product of each row of `a` with each row of `b`.
    virtual Tensor* dot_products(Tensor* a, Tensor* b);

  private:
    Tensor* dilated_windows(Tensor* x, int64_t size, int64_t stride, int64_t dilation);
    Tensor* scores_with_distances(Tensor* queries, Tensor* keys, const DistanceKeys& distances);
    Tensor* bias_by_key(const DistanceBias& bias, int64_t num_queries, int64_t num_keys);
    Tensor* weighted_values(Tensor* weights, Tensor* values);
    Tensor* attend_alibi_sequence(const AlibiInputs& inputs, const AlibiInputs::Sequence& sequence);
    Tensor* distance_mask(int64_t first_position, int64_t num_queries, int64_t num_keys);
};

}  // namespace unity
