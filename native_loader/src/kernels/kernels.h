// Our own inner loops. `x86/` has one source for them, compiled once for each instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

namespace unity {

constexpr int64_t block_size = 32;  // As in q8_0.
constexpr int64_t tile_rows = 32;

struct Q8Block {  // ggml's q8_0.
    uint16_t scale;
    int8_t values[block_size];
};

// One block of each of 32 rows. Four consecutive weights of a row fill one 32-bit lane, so that a
// multiply-add with four broadcast inputs advances 16 rows at once. Weights are stored plus 128.
struct alignas(64) Tile8 {
    static constexpr float offset = 128;
    uint8_t weights[8][tile_rows][4];
    uint16_t scales[tile_rows];
};

// The high four bits of a `Tile8`, with groups g and g + 4 in the low and high half of a byte.
// Each stands for the middle of the 16 values that share it.
struct alignas(64) Tile4 {
    static constexpr float offset = (128 - 7.5f) / 16;
    uint8_t weights[4][tile_rows][4];
    uint16_t scales[tile_rows];
};

// A block of an input, rounded as ggml rounds it.
struct InputBlock {
    int8_t values[block_size];
    float scale;
    int32_t correction;  // Cancels the offset of the weights.
};

// 32 rows of weights times some inputs.
struct TileProduct {
    const void* tiles;
    const InputBlock* inputs;  // `num_blocks` for each column.
    int64_t num_blocks;
    int64_t num_columns;
    const float* bias;  // Or null.
    float* output;
    int64_t output_stride;
    int64_t num_rows;  // Fewer than 32 at the end of a matrix.
};

// Which keys a query may see.
struct Visibility {
    bool causal = false;
    // If not 0, the keys of its own chunk of this many positions and of `left_chunks` before it.
    int64_t chunk_size = 0;
    int64_t left_chunks = 0;

    struct Range {
        int64_t first, end;
    };

    // Never empty, so that a padded position has something to attend to.
    [[gnu::always_inline]] Range keys_for(int64_t position, int64_t num_keys) const {
        Range range{0, causal && position < num_keys ? position + 1 : num_keys};
        if (!chunk_size) return range;
        const int64_t chunk = position / chunk_size;
        if ((chunk + 1) * chunk_size < range.end) range.end = (chunk + 1) * chunk_size;
        if (chunk > left_chunks) range.first = (chunk - left_chunks) * chunk_size;
        if (range.first >= range.end) range.first = range.end - 1;
        return range;
    }
};

// Attention of one head, from a range of queries. Rows of every matrix are `stride` apart.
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

    // If not null, key j adds to its score for query i the product of the query and row
    // `j - i + zero_distance` of these, or the nearest row there is.
    const float* distance_keys;
    int64_t distance_stride;
    int64_t num_distances;
    int64_t zero_distance;
    const float* content_bias;  // Added to the query for each of the two products, if not null.
    const float* distance_bias;
};

// Attention of several heads from one query, over scattered rows of a cache.
struct CachedAttention {
    const float* query;
    const float* keys;
    const float* values;
    float* output;
    int64_t stride;
    int64_t head_dim;
    int64_t num_heads;
    const int32_t* rows;
    int64_t num_rows;
};

struct Kernels {
    const char* name;

    // The same bytes as ggml's `quantize_row_q8_0_ref`, for finite values.
    void (*encode_q8)(const float* values, int64_t num_blocks, Q8Block* blocks);
    void (*round_inputs)(const float* values, int64_t num_blocks, float offset, InputBlock* blocks);
    // `rows` need not be aligned. Rows past `num_rows` repeat the last.
    void (*pack8)(const char* rows, int64_t num_rows, int64_t num_blocks, Tile8* tiles);
    void (*pack4)(const char* rows, int64_t num_rows, int64_t num_blocks, Tile4* tiles);
    void (*multiply8)(const TileProduct& product);
    void (*multiply4)(const TileProduct& product);

    size_t (*attention_scratch_size)(const HeadAttention& head);  // In floats.
    void (*attend)(const HeadAttention& head, float* scratch);
    // Its scratch is `num_heads` times `num_rows` rounded up to 16.
    void (*attend_cached)(const CachedAttention& step, float* scratch);
};

// The best that the CPU runs, or those that the environment's UNITY_KERNELS names. Null means
// ggml's own.
const Kernels* choose_kernels();

}  // namespace unity
