#include "quantize/codebook_rounding.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <vector>

#include "base/error.h"
#include "quantize/panel.h"

namespace unity {
namespace {

using Integers = ColumnOf<int32_t>;

// Weights are rounded in runs of eight, which share their signs' parity in iq3_xxs.
constexpr int run_size = 8, max_group_size = 32, max_runs = max_group_size / run_size;
constexpr int max_magnitudes = 8, max_half_words = 81;
constexpr int largest_factor = 15;  // It multiplies the scale by 31.
// On t5-small's matrices, trying all 16 factors lowers the squared error by under 1% more.
constexpr int num_trials = 9;
// The best scales are about this much above their estimates, in all three types.
constexpr float headroom = 1.25f;
// A scale that suits the important weights may cut a large one short. Verifying takes an error of
// 0.8 of a block's peak for damage, so a factor that errs by more than this share is a last resort.
constexpr float largest_error = 0.75f, last_resort_penalty = 1e6f;
constexpr float infinity = std::numeric_limits<float>::infinity();

// A codebook, prepared for searching. Each half of a word is a number with a digit for each of its
// magnitudes, so that the cost of a word is the sum of two entries of small tables.
struct Search {
    explicit Search(const Codebook& codebook) : book(codebook), halves(book.words.size()) {
        for (size_t k = 0; k < halves.size(); ++k) {
            for (int i = 0; i < book.word_size; ++i) {
                const int digit = book.words[k][i];
                uint8_t& half = halves[k][2 * i / book.word_size];
                half = half * book.magnitudes.size() + digit;
                mean_square += book.magnitudes[digit] * book.magnitudes[digit];
            }
        }
        mean_square /= halves.size() * book.word_size;
    }

    const Codebook& book;
    std::vector<std::array<uint8_t, 2>> halves;
    float mean_square = 0;
};

// Fills in the weighted squared distance of each possible half of a word from `targets`.
UNITY_VECTORIZED void cost_halves(const Codebook& book, const Column* targets, const float* weights,
                                  Column* costs) {
    const int base = book.magnitudes.size();
    costs[0] = {};
    for (int i = 0, count = 1; i < book.word_size / 2; ++i, count *= base) {
        Column own[max_magnitudes];
        for (int digit = 0; digit < base; ++digit) {
            const float magnitude = book.magnitudes[digit], weight = weights[i];
            for (int64_t r = 0; r < panel_rows; ++r) {
                own[digit][r] = weight * (targets[i][r] - magnitude) * (targets[i][r] - magnitude);
            }
        }
        for (int start = count - 1; start >= 0; --start) {
            const Column before = costs[start];
            for (int digit = 0; digit < base; ++digit) {
                Column& sum = costs[start * base + digit];
                for (int64_t r = 0; r < panel_rows; ++r) sum[r] = before[r] + own[digit][r];
            }
        }
    }
}

// Returns for each row the index of the word that is nearest to `targets`.
UNITY_VECTORIZED Integers nearest_words(const Search& search, const Column* targets,
                                        const float* weights) {
    Column first[max_half_words], second[max_half_words];
    const int half = search.book.word_size / 2;
    cost_halves(search.book, targets, weights, first);
    cost_halves(search.book, targets + half, weights + half, second);
    // Costs are never negative, so their bits sort as they do. The lowest bits make way for the
    // word's index, and one integer minimum then finds both.
    constexpr int32_t index_mask = 1023;
    Integers keys;
    keys.fill(std::numeric_limits<int32_t>::max());
    const int32_t num_words = search.halves.size();
    for (int32_t k = 0; k < num_words; ++k) {
        const Column &a = first[search.halves[k][0]], &b = second[search.halves[k][1]];
#pragma GCC unroll 16
        for (int64_t r = 0; r < panel_rows; ++r) {
            const float cost = a[r] + b[r];
            int32_t bits;
            std::memcpy(&bits, &cost, sizeof(bits));
            keys[r] = std::min(keys[r], (bits & ~index_mask) | k);
        }
    }
    Integers indices;
    for (int64_t r = 0; r < panel_rows; ++r) indices[r] = keys[r] & index_mask;
    return indices;
}

// Returns a bit for each weight of a run that is to be negative, and takes those signs out of
// `targets`. If their number must be even, the sign that matters least gives way.
UNITY_VECTORIZED Integers take_signs(bool has_parity, Column* targets, const float* weights) {
    Integers signs{}, odd{}, cheapest{};
    Column least;
    least.fill(infinity);
    for (int i = 0; i < run_size; ++i) {
        const float weight = weights[i];
        for (int64_t r = 0; r < panel_rows; ++r) {
            const int negative = targets[i][r] < 0;
            const float cost = weight * std::abs(targets[i][r]);
            signs[r] |= negative << i;
            odd[r] ^= negative;
            cheapest[r] = cost < least[r] ? i : cheapest[r];
            least[r] = std::min(cost, least[r]);
        }
    }
    for (int64_t r = 0; has_parity && r < panel_rows; ++r) signs[r] ^= odd[r] << cheapest[r];
    for (int i = 0; i < run_size; ++i) {
        for (int64_t r = 0; r < panel_rows; ++r) targets[i][r] *= 1 - 2 * (signs[r] >> i & 1);
    }
    return signs;
}

// The weights of a panel that share a scale, in the order of the factor's rows.
struct Group {
    const int32_t* columns;
    float corner[max_group_size][max_group_size];  // Their own part of the factor.
    Column values[max_group_size];
    Column targets[max_group_size];  // With the feedback of the groups that are already rounded.
};

// A group as one scale rounds it. The runs are in the group's order.
struct Rounded {
    Column costs;  // What it adds to the output's error.
    Column errors[max_group_size];
    Integers signs[max_runs], words[max_runs][2];
};

// Returns the target of weight `j`, with the feedback of the group's later weights too.
UNITY_VECTORIZED Column target_of(const Group& group, const Column* errors, int j, int size) {
    Column target = weighted_sum(errors + j + 1, group.corner[j] + j + 1, size - j - 1);
    for (int64_t r = 0; r < panel_rows; ++r) target[r] += group.targets[j][r];
    return target;
}

UNITY_VECTORIZED void round_run(const Search& search, const Group& group, const Column& scales,
                                int run, Rounded& rounded) {
    const Codebook& book = search.book;
    const int start = run * run_size, end = start + run_size;
    // First come the values that would cancel all the errors so far, and what it costs to miss
    // each. These are in the order of the columns, and in units of the scale.
    Column ideal[run_size];
    float weights[run_size];
    for (int j = end - 1; j >= start; --j) {
        const int place = group.columns[j] % run_size;
        const Column target = target_of(group, rounded.errors, j, book.group_size);
        for (int64_t r = 0; r < panel_rows; ++r) {
            rounded.errors[j][r] = group.values[j][r] - target[r];
            ideal[place][r] = target[r] / (scales[r] + 1e-30f);
        }
        weights[place] = group.corner[j][j];
        for (int i = start; i < j; ++i) {
            weights[place] += group.corner[i][i] * group.corner[i][j] * group.corner[i][j];
        }
    }
    const Integers signs = take_signs(book.has_parity(), ideal, weights);
    rounded.signs[run] = signs;
    Column magnitudes[run_size];
    for (int first = 0; first < run_size; first += book.word_size) {
        const Integers words = nearest_words(search, ideal + first, weights + first);
        rounded.words[run][first / book.word_size] = words;
        for (int i = 0; i < book.word_size; ++i) {
            for (int64_t r = 0; r < panel_rows; ++r) {
                magnitudes[first + i][r] = book.magnitudes[book.words[words[r]][i]];
            }
        }
    }
    for (int j = end - 1; j >= start; --j) {
        const int place = group.columns[j] % run_size;
        const Column target = target_of(group, rounded.errors, j, book.group_size);
        const float weight = group.corner[j][j];
        for (int64_t r = 0; r < panel_rows; ++r) {
            const float sign = 1 - 2 * (signs[r] >> place & 1);
            const float value = sign * magnitudes[place][r] * scales[r];
            rounded.errors[j][r] = group.values[j][r] - value;
            rounded.costs[r] += weight * (target[r] - value) * (target[r] - value);
        }
    }
}

// Raises the cost of each row in which a weight's error is over its limit.
UNITY_VECTORIZED void penalize_strays(const Column& limits, int size, Rounded& rounded) {
    Integers strays{};
    for (int j = 0; j < size; ++j) {
        for (int64_t r = 0; r < panel_rows; ++r)
            strays[r] |= std::abs(rounded.errors[j][r]) > limits[r];
    }
    for (int64_t r = 0; r < panel_rows; ++r)
        rounded.costs[r] *= 1 + last_resort_penalty * strays[r];
}

float peak_of(const float* values, int size) {
    float peak = 0;
    for (int i = 0; i < size; ++i) peak = std::max(peak, std::abs(values[i]));
    return peak;
}

// Rounds the rows of one panel.
class PanelRounder {
  public:
    PanelRounder(const Search& search, const float* values, int64_t num_rows, int64_t row_size,
                 const InputMoments& moments, uint8_t* encoded)
        : search_(search),
          book_(search.book),
          values_(values),
          num_rows_(num_rows),
          row_size_(row_size),
          moments_(moments),
          encoded_(encoded),
          estimates_(row_size / book_.group_size),
          block_scales_(row_size / Codebook::block_weights),
          limits_(row_size / Codebook::block_weights),
          errors_(row_size) {}

    void round() {
        choose_block_scales();
        for (int64_t start = row_size_ - book_.group_size; start >= 0; start -= book_.group_size) {
            gather_group(start);
            const Integers factors = best_factors();
            round_group(factors);
            std::copy_n(rounded_.errors, book_.group_size, &errors_[start]);
            write_group(factors);
        }
    }

  private:
    uint8_t* block_at(int64_t row, int64_t column) const {
        const int64_t index = (row * row_size_ + column) / Codebook::block_weights;
        return encoded_ + index * ggml_type_size(book_.type);
    }

    // The best scale lies between one that reaches the group's peak and one that suits its spread.
    float estimate_scale(const float* values, const float* importance) const {
        const float peak = peak_of(values, book_.group_size);
        float squares = 0, total = 1e-30f;
        for (int i = 0; i < book_.group_size; ++i) {
            squares += importance[i] * values[i] * values[i];
            total += importance[i];
        }
        const float for_spread = std::sqrt(squares / total / search_.mean_square);
        return headroom * std::sqrt(for_spread * peak / book_.magnitudes.back());
    }

    void choose_block_scales() {
        for (int64_t r = 0; r < num_rows_; ++r) {
            for (int64_t first = 0; first < row_size_; first += Codebook::block_weights) {
                float largest = 0;
                for (int64_t c = first; c < first + Codebook::block_weights;
                     c += book_.group_size) {
                    float& estimate = estimates_[c / book_.group_size][r];
                    estimate = estimate_scale(values_ + r * row_size_ + c, moments_.importance + c);
                    largest = std::max(largest, estimate);
                }
                const ggml_fp16_t half = ggml_fp32_to_fp16(largest / (2 * largest_factor + 1));
                std::memcpy(block_at(r, first), &half, sizeof(half));
                block_scales_[first / Codebook::block_weights][r] = ggml_fp16_to_fp32(half);
                const float peak =
                    peak_of(values_ + r * row_size_ + first, Codebook::block_weights);
                limits_[first / Codebook::block_weights][r] = largest_error * peak;
            }
        }
    }

    void gather_group(int64_t start) {
        const int64_t end = start + book_.group_size;
        group_.columns = moments_.order + start;
        for (int j = 0; j < book_.group_size; ++j) {
            if (moments_.factor) {
                const float* row = moments_.factor + (start + j) * row_size_;
                std::copy(row + start, row + end, group_.corner[j]);
                const Column feedback =
                    weighted_sum(errors_.data() + end, row + end, row_size_ - end);
                group_.targets[j] = feedback;
            } else {
                group_.corner[j][j] = moments_.importance[group_.columns[j]];
                group_.targets[j] = {};
            }
            for (int64_t r = 0; r < num_rows_; ++r) {
                group_.values[j][r] = values_[r * row_size_ + group_.columns[j]];
                group_.targets[j][r] += group_.values[j][r];
            }
        }
    }

    int64_t present_block() const { return group_.columns[0] / Codebook::block_weights; }
    const Column& block_scales() const { return block_scales_[present_block()]; }

    void round_group(const Integers& factors) {
        Column scales = block_scales();
        for (int64_t r = 0; r < panel_rows; ++r) scales[r] *= 2 * factors[r] + 1;
        rounded_.costs = {};
        for (int run = book_.group_size / run_size - 1; run >= 0; --run) {
            round_run(search_, group_, scales, run, rounded_);
        }
    }

    // Tries the factors around each row's estimate.
    Integers best_factors() {
        const Column& estimates = estimates_[group_.columns[0] / book_.group_size];
        Integers factors;
        for (int64_t r = 0; r < panel_rows; ++r) {
            // The ratio is NaN in a block of zeros, and then `min` gives its first argument.
            const int nearest =
                std::min<float>(largest_factor, estimates[r] / block_scales()[r] / 2);
            factors[r] = std::clamp(nearest - num_trials / 2, 0, largest_factor + 1 - num_trials);
        }
        Integers best = factors;
        Column least;
        least.fill(infinity);
        for (int trial = 0; trial < num_trials; ++trial) {
            round_group(factors);
            penalize_strays(limits_[present_block()], book_.group_size, rounded_);
            for (int64_t r = 0; r < panel_rows; ++r) {
                if (rounded_.costs[r] < least[r]) {
                    least[r] = rounded_.costs[r];
                    best[r] = factors[r];
                }
                ++factors[r];
            }
        }
        return best;
    }

    void write_group(const Integers& factors) {
        const int words_per_run = run_size / book_.word_size;
        const int group = group_.columns[0] % Codebook::block_weights / book_.group_size;
        for (int64_t r = 0; r < num_rows_; ++r) {
            uint8_t* block = block_at(r, group_.columns[0]);
            book_.factors.write(block, group, factors[r]);
            for (int run = 0; run < book_.group_size / run_size; ++run) {
                const int place =
                    group_.columns[run * run_size] % Codebook::block_weights / run_size;
                book_.signs.write(block, place, rounded_.signs[run][r]);
                for (int i = 0; i < words_per_run; ++i) {
                    book_.write_word(block, place * words_per_run + i, rounded_.words[run][i][r]);
                }
            }
        }
    }

    const Search& search_;
    const Codebook& book_;
    const float* values_;
    const int64_t num_rows_, row_size_;
    const InputMoments& moments_;
    uint8_t* encoded_;

    std::vector<Column> estimates_;  // Of each group's scale.
    std::vector<Column> block_scales_;
    std::vector<Column> limits_;  // Of one weight's error, in each block.
    std::vector<Column> errors_;
    Group group_{};
    Rounded rounded_{};
};

}  // namespace

void round_to_codebook(const Codebook& book, const float* values, int64_t num_rows,
                       int64_t row_size, const InputMoments& moments, void* encoded) {
    InputMoments complete = moments;
    const std::vector<float> ones(row_size, 1);
    if (!moments.importance) complete.importance = ones.data();
    std::vector<int32_t> columns(row_size);
    std::iota(columns.begin(), columns.end(), 0);
    if (!moments.factor) complete.order = columns.data();
    if (!keeps_together(complete.order, row_size, book.group_size) ||
        !keeps_together(complete.order, row_size, run_size)) {
        bad_input("for ", ggml_type_name(book.type), ", the order must keep together each ",
                  book.group_size, " neighbouring columns, and each ", run_size);
    }
    const Search search(book);
    const size_t row_bytes = ggml_row_size(book.type, row_size);
    auto* rows = static_cast<uint8_t*>(encoded);
    std::fill_n(rows, num_rows * row_bytes, 0);
    for (int64_t first = 0; first < num_rows; first += panel_rows) {
        PanelRounder(search, values + first * row_size, std::min(panel_rows, num_rows - first),
                     row_size, complete, rows + first * row_bytes)
            .round();
    }
}

}  // namespace unity
