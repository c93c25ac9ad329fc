// Our own inner loops. `simd/` has one source for them, compiled once for each instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

#include "compute/activation.h"
#include "compute/logit_sum.h"
#include "compute/visibility.h"

namespace unity {

constexpr int64_t block_size = 32;  // As in q8_0.
constexpr int64_t tile_rows = 32;

struct alignas(64) CacheLine {
    float values[16];
};

struct Q8Block {  // ggml's q8_0.
    uint16_t scale;
    int8_t values[block_size];
};

// A block of an input, rounded to 8 bits as ggml rounds it for q8_0.
struct InputBlock {
    int8_t values[block_size];
    float scale;
    // There is one of these for each group of weights that the block meets. If the weights have
    // minimums, it is the sum of the inputs' values. Otherwise it is a correction: minus the sum of
    // the inputs' levels times the weights' zero.
    union {
        int32_t correction;
        float sum;
        uint32_t negated;  // In the second, for `InputForm::opposes_pairs`.
    } groups[2];
};

// What the `groups` of an `InputBlock` must hold.
struct InputForm {
    int num_groups;
    float zero;                  // 0 for weights with minimums.
    bool opposes_pairs = false;  // `x86/opposed_pairs.h` explains this.
};

// The arguments for multiplying some rows of weights by some columns of inputs.
struct Product {
    const void* weights;
    const void* inputs;  // Each column is `InputBlock`s if the weights are tiles, or else floats.
    int64_t row_size;
    int64_t num_columns;
    const float* bias;  // Or null.
    float* output;
    int64_t output_stride;
    int64_t num_rows;  // This is at most 32 if the weights are tiles.
};

constexpr int64_t many_columns = 16;

// Products with one quantized type, whose rows are first interleaved, 32 at a time, into tiles.
struct TileKernel {
    int bits;  // How many bits each weight has.
    int64_t bytes_per_256_columns;
    InputForm inputs;
    // Interleaves rows into tiles. `rows` need not be aligned, but `tiles` must be. If there are
    // fewer than 32 rows, the last is repeated. Those of a codebook's type must be expanded first.
    void (*pack)(const char* rows, int64_t num_rows, int64_t row_size, void* tiles);
    void (*multiply)(const Product& product);
    // If not null, this gives the same bits from the same tiles, and is faster for `many_columns`.
    const TileKernel* for_many = nullptr;

    int64_t strip_bytes(int64_t row_size) const { return bytes_per_256_columns * row_size / 256; }
};

// The arguments for one head's attention from a range of queries. The rows of every matrix are
// `stride` apart.
struct HeadAttention {
    const float* queries;
    const float* keys;
    const float* values;
    float* output;
    int64_t stride;
    int64_t head_dim;
    int64_t num_queries;
    int64_t num_keys;
    Visibility visibility;
    float scale;
    // If not null, key j adds `bias[(j - i) * bias_stride]` to its score for query i.
    const float* bias;
    int64_t bias_stride;

    // If this is not null, the score of key j for query i gains the product of the query with row
    // `j - i + zero_distance` of it. The nearest row stands in for one that is out of range.
    const float* distance_keys;
    int64_t distance_stride;
    int64_t num_distances;
    int64_t zero_distance;
    // If not null, these are added to the query before it meets the keys and the distance keys.
    const float* content_bias;
    const float* distance_bias;
};

// The arguments for several heads' attention from one query, over scattered rows of a cache.
struct CachedAttention {
    const float* query;
    const char* const* keys;  // Where each row has the key of the first of these heads.
    int64_t num_keys;
    // From a key to its value, and to the two floats by which they are to be multiplied.
    int64_t bytes_to_value, bytes_to_scales;
    float* output;
    int64_t head_dim;
    int64_t num_heads;
    float scale;
    // If not null, row j adds `bias[j * bias_stride + head]` to its score.
    const float* bias;
    int64_t bias_stride;
};

constexpr int64_t tile_multiple = 12;
// A task has enough tiles to pay for reading the weights, and few enough for their inputs to stay
// in the cache.
constexpr int64_t tiles_per_task = 4 * tile_multiple;

// One task's part of a convolution: some tiles of positions, and some panels of output channels.
// `winograd.h` explains tiles and panels.
struct ConvolutionPart {
    const float* x;
    int64_t length;
    int64_t in_channels;
    float input_slope;
    const float* weights;
    int64_t kernel_size;
    int64_t dilation;
    const float* bias;      // Or null.
    const float* residual;  // Or null.
    float* output;
    int64_t out_channels;

    int64_t first_tile;
    int64_t num_tiles;  // A multiple of `tile_multiple`. They may run past the end.
    int64_t first_panel;
    int64_t end_panel;
};

// Returns room for this many floats.
using Scratch = float* (*)(size_t size);

struct Kernels {
    const char* name;

    // Writes the same bytes as ggml's `quantize_row_q8_0_ref`, if the values are finite.
    void (*encode_q8)(const float* values, int64_t num_blocks, Q8Block* blocks);
    // Unless `decoded` is null, it gets the values that the halves hold.
    void (*encode_f16)(const float* values, int64_t size, uint16_t* halves, float* decoded);

    // Returns the kernel for a type, or null if it has no tiles. A rough kernel keeps
    // only the high bits of each level: four of q8_0 and q6_K, and three of q5_K and q4_K. No other
    // type has a rough kernel.
    const TileKernel* (*tiles)(int ggml_type, bool rough);
    void (*round_inputs)(const float* values, int64_t num_blocks, InputForm form,
                         InputBlock* blocks);
    // These read the file's own rows, which need not be aligned.
    void (*multiply_f32)(const Product& product);
    void (*multiply_f16)(const Product& product);
    void (*multiply_bf16)(const Product& product);

    void (*activate)(Function function, const float* x, int64_t size, float* y);
    // Multiplies each value of `x` by the sigmoid of its gate.
    void (*gate)(const float* x, const float* gates, int64_t size, float* y);
    void (*layer_norm)(const float* x, int64_t size, float eps, const float* weight,
                       const float* bias, float* y);
    void (*rms_norm)(const float* x, int64_t size, float eps, const float* weight, float* y);
    // Computes one position of a depthwise convolution. `x` and `taps` each have one row of `size`
    // for each tap.
    void (*convolve)(const float* x, const float* taps, int64_t num_taps, int64_t size, float* y);
    void (*convolve_dense)(const ConvolutionPart& part, Scratch scratch);

    // Replaces scores with their softmax, times a factor that makes the largest `peak`. Returns
    // their sum. `scores` needs room for `size` rounded up to a multiple of 16.
    float (*exponentiate)(float* scores, int64_t size, float peak);
    size_t (*attention_scratch_size)(const HeadAttention& head);  // Counts floats.
    void (*attend)(const HeadAttention& head, float* scratch);
    // These two are for `Queries::may_round`, and heads whose width divides into blocks.
    size_t (*rounded_scratch_size)(const HeadAttention& head);
    void (*attend_rounded)(const HeadAttention& head, float* scratch);
    // `scratch` needs `num_keys + 1` rows, each of `num_heads` floats rounded up to a multiple
    // of 16.
    void (*attend_cached_f32)(const CachedAttention& step, float* scratch);
    void (*attend_cached_f16)(const CachedAttention& step, float* scratch);

    // Also writes the largest logit of each chunk into `peaks`. The sum is NaN if a logit is.
    // `logits` needs room for whole chunks.
    LogitSum (*sum_logits)(float* logits, int64_t size, float* peaks);
};

// Returns the best kernels that this CPU runs, or those that the environment variable UNITY_KERNELS
// names. Returns null for ggml's own, which the names "portable", "device" and "ggml" ask for.
const Kernels* choose_kernels();

// Returns whether UNITY_KERNELS is "ggml", which rules out our portable operations too.
bool wants_stock_operations();

}  // namespace unity
