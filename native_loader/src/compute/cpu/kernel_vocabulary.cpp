// Scoring a vocabulary from a few bits of each weight, and then its best tokens exactly.
#include <algorithm>

#include "base/portable.h"
#include "compute/cpu/kernel_ops.h"

namespace unity {
namespace {

// Below this, the output projection is too small a part of a step to be worth approximating.
constexpr int64_t min_rough_vocabulary = 8192;
// With four bits, the true best 10 tokens are within the approximate best 32. Three bits need more
// candidates, and in a small vocabulary, scoring those again costs all that was saved.
constexpr int64_t four_bit_candidates = 32, three_bit_candidates = 128;
constexpr int64_t min_three_bit_vocabulary = 40000;
// This is fixed, so that the normaliser adds in one order whatever the batch and the threads.
constexpr int64_t logits_per_run = 512;

// One position's floats: its logits, then the peak of each chunk, and then the sum of each run.
// A batch's logits outgrow the cache, so each run is summed as soon as it is computed.
class LogitLayout {
  public:
    explicit LogitLayout(int64_t size)
        : size_(size),
          num_runs_(divide_up(size, logits_per_run)),
          peaks_(num_runs_ * logits_per_run),
          sums_(peaks_ + peaks_ / logits_per_chunk) {}

    // Whole lines, as the kernels store a line at a time.
    int64_t width() const {
        return GGML_PAD(sums_ * sizeof(float) + num_runs_ * sizeof(LogitSum), sizeof(CacheLine)) /
               sizeof(float);
    }

    void sum_run(const Kernels& kernels, float* position, int64_t run) const {
        const int64_t first = run * logits_per_run;
        sums_of(position)[run] =
            kernels.sum_logits(position + first, std::min(logits_per_run, size_ - first),
                               position + peaks_ + first / logits_per_chunk);
    }

    void sum_all_runs(const Kernels& kernels, float* position) const {
        for (int64_t run = 0; run < num_runs_; ++run) sum_run(kernels, position, run);
    }

    SummedLogits read(float* position) const {
        return {position, size_, position + peaks_, total_of(sums_of(position), num_runs_)};
    }

  private:
    LogitSum* sums_of(float* position) const {
        return reinterpret_cast<LogitSum*>(position + sums_);
    }

    int64_t size_, num_runs_;
    int64_t peaks_, sums_;  // Where they start.
};

// Returns the products of some rows of `matrix` with one input, which is not rounded.
std::vector<float> multiply_rows(const Kernels& kernels, const Matrix& matrix,
                                 const TensorCopy& stored, const float* x,
                                 const std::vector<int32_t>& rows) {
    constexpr int64_t rows_at_once = 4;
    const int64_t count = rows.size(), row_size = matrix.row_size;
    const auto bytes_of = [&](int64_t i) {
        return stored.bytes(rows[i] * matrix.row_bytes, matrix.row_bytes);
    };
    std::vector<float> decoded(rows_at_once * row_size), products(count);
    for (int64_t first = 0; first < count; first += rows_at_once) {
        const int64_t size = std::min(rows_at_once, count - first);
        for (int64_t i = first; i < first + size; ++i) {
            prefetch(bytes_of(std::min(i + rows_at_once, count - 1)).data(), matrix.row_bytes);
            decode_row(matrix.type, bytes_of(i), row_size, &decoded[(i - first) * row_size]);
        }
        kernels.multiply_f32({decoded.data(), x, row_size, 1, nullptr, &products[first], 0, size});
    }
    return products;
}

}  // namespace

// The best tokens are scored again from unrounded inputs. A few of a decoder's outputs can be a
// hundred times the others, and rounding those then costs more than rounding the weights.
std::vector<Scores> KernelOps::best_tokens(const Matrix& weight, Tensor* bias, Tensor* hidden,
                                           const std::vector<Query>& queries, bool exact) {
    if (weight.num_rows < min_rough_vocabulary || !ggml_is_quantized(weight.type)) {
        return PortableOps::best_tokens(weight, bias, hidden, queries, exact);
    }
    const TileKernel* rough = exact ? nullptr : kernels_.tiles(weight.type, true);
    if (rough && rough->bits == 3 && weight.num_rows < min_three_bit_vocabulary) rough = nullptr;
    const int64_t num_candidates =
        rough && rough->bits == 3 ? three_bit_candidates : four_bit_candidates;
    const TensorCopy& stored = weight.kept_rows();  // First, so that tiling does not release them.

    const LogitLayout layout(weight.num_rows);
    Tensor* logits;
    if (kernels_.tiles(weight.type, false)) {
        const auto sum = [&](float* own, int64_t run) { layout.sum_run(kernels_, own, run); };
        logits = multiply_strips(weight, strips_of(weight, hidden, rough), bias,
                                 {logits_per_run, layout.width(), sum});
    } else {
        const auto copy_and_sum = [&](const float* plain, float* own) {
            std::copy_n(plain, weight.num_rows, own);
            layout.sum_all_runs(kernels_, own);
        };
        logits = map_positions(product(weight, hidden, bias), layout.width(), copy_and_sum);
    }

    std::vector<Scores> scores(queries.size());
    const auto select = [&](Tensor*, int64_t row) {
        const auto exact_logits = [&](const std::vector<int32_t>& tokens) {
            const float* position = values_of(hidden) + row * weight.row_size;
            std::vector<float> found = multiply_rows(kernels_, weight, stored, position, tokens);
            if (bias) {
                for (size_t i = 0; i < tokens.size(); ++i) found[i] += values_of(bias)[tokens[i]];
            }
            return found;
        };
        const SummedLogits own = layout.read(values_of(logits) + row * layout.width());
        scores[row] = rescore(own, queries[row], num_candidates, exact_logits);
    };
    const int64_t work = ggml_nrows(hidden) * num_candidates * weight.row_size * work_per_value;
    compute(for_each({ggml_nrows(hidden), work, select}, {1}, {logits, hidden}));
    return scores;
}

}  // namespace unity
