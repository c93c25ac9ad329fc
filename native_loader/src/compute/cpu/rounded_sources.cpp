// Attention from a few queries to a long source, as two products with q8_0 matrices: the keys, and
// the transposed values. They take a quarter of the memory of f32, and a source's beams read them
// together. `simd/rounded_attention.h` is for many queries.
#include <algorithm>

#include "compute/cpu/kernel_ops.h"

namespace unity {
namespace {

// Their scores stay in the cache, and they are enough to pay for reading the keys.
constexpr int64_t queries_at_once = 12;
// The largest weight of a query. It keeps the f16 scales of small weights from underflowing.
constexpr float top_weight = 1 << 20;

// Any shift gives the same attention, so a mean need not read every key.
constexpr int64_t keys_per_sample = 8;

// The layout of one head's keys and values. They are two rows of `width` floats. The first has the
// tiles of the keys, and the second has those of the values and then each channel's mean.
struct RoundedHead {
    RoundedHead(const Kernels& all, int64_t dim, int64_t count)
        : kernels(all),
          tiles(*all.tiles(GGML_TYPE_Q8_0, false)),
          head_dim(dim),
          num_keys(count),
          padded(divide_up(count, block_size) * block_size),
          tiles_size(tiles.strip_bytes(head_dim) * (padded / tile_rows) / sizeof(float)),
          width(tiles_size + head_dim) {}

    // Rounding loses less of what is left without the means. Those of the keys cancel in softmax.
    void pack(const float* keys, const float* values, int64_t stride, float* key_row,
              float* value_row) const {
        pack_keys(keys, stride, means_of(keys, stride, key_row + tiles_size), key_row);
        pack_values(values, stride, means_of(values, stride, value_row + tiles_size), value_row);
    }

    size_t scratch_size() const { return queries_at_once * (2 * padded + 2 * head_dim); }

    // The rows of `queries` and of `output` are `stride` apart.
    void attend(const float* queries, int64_t count, int64_t stride, float scale,
                const float* key_row, const float* value_row, float* output, float* scratch) const {
        float *scores = scratch, *scaled = scores + queries_at_once * padded, sums[queries_at_once];
        auto* rounded = reinterpret_cast<InputBlock*>(scaled + queries_at_once * head_dim);
        for (int64_t i = 0; i < count; ++i) {
            for (int64_t d = 0; d < head_dim; ++d) {
                scaled[i * head_dim + d] = queries[i * stride + d] * scale;
            }
        }
        kernels.round_inputs(scaled, count * head_dim / block_size, tiles.inputs, rounded);
        multiply({key_row, rounded, head_dim, count, nullptr, scores, padded, padded});
        for (int64_t i = 0; i < count; ++i) {
            float* own = scores + i * padded;
            sums[i] = kernels.exponentiate(own, num_keys, top_weight);
            std::fill(own + num_keys, own + padded, 0.f);
            kernels.round_inputs(own, padded / block_size, tiles.inputs,
                                 rounded + i * padded / block_size);
        }
        multiply({value_row, rounded, padded, count, nullptr, output, stride, head_dim});
        for (int64_t i = 0; i < count; ++i, output += stride) {
            const float factor = 1 / sums[i], *means = value_row + tiles_size;
            for (int64_t d = 0; d < head_dim; ++d) output[d] = output[d] * factor + means[d];
        }
    }

    const Kernels& kernels;
    const TileKernel& tiles;
    const int64_t head_dim, num_keys, padded, tiles_size, width;

  private:
    const float* means_of(const float* x, int64_t stride, float* __restrict means) const {
        std::fill_n(means, head_dim, 0.f);
        for (int64_t j = 0; j < num_keys; j += keys_per_sample) {
            for (int64_t d = 0; d < head_dim; ++d) means[d] += x[j * stride + d];
        }
        for (int64_t d = 0; d < head_dim; ++d) means[d] /= divide_up(num_keys, keys_per_sample);
        return means;
    }

    void pack_keys(const float* keys, int64_t stride, const float* means, float* row) const {
        std::vector<float> strip(tile_rows * head_dim);
        std::vector<Q8Block> blocks(head_dim);
        char* target = reinterpret_cast<char*>(row);
        for (int64_t first = 0; first < num_keys; first += tile_rows) {
            const int64_t count = std::min(tile_rows, num_keys - first);
            for (int64_t j = 0; j < count; ++j, keys += stride) {
                for (int64_t d = 0; d < head_dim; ++d) strip[j * head_dim + d] = keys[d] - means[d];
            }
            kernels.encode_q8(strip.data(), blocks.size(), blocks.data());
            tiles.pack(reinterpret_cast<const char*>(blocks.data()), count, head_dim, target);
            target += tiles.strip_bytes(head_dim);
        }
    }

    // Each 32 keys of 32 channels make one tile.
    void pack_values(const float* values, int64_t stride, const float* means, float* row) const {
        const int64_t tile_bytes = tiles.strip_bytes(block_size), num_blocks = padded / block_size;
        for (int64_t first = 0; first < num_keys; first += block_size) {
            for (int64_t channel = 0; channel < head_dim; channel += tile_rows) {
                float square[tile_rows][block_size] = {};
                for (int64_t j = 0; j < std::min(block_size, num_keys - first); ++j) {
                    const float* value = values + (first + j) * stride + channel;
                    for (int64_t d = 0; d < tile_rows; ++d) {
                        square[d][j] = value[d] - means[channel + d];
                    }
                }
                Q8Block blocks[tile_rows];
                kernels.encode_q8(square[0], tile_rows, blocks);
                const int64_t place = channel / tile_rows * num_blocks + first / block_size;
                tiles.pack(reinterpret_cast<const char*>(blocks), tile_rows, block_size,
                           reinterpret_cast<char*>(row) + place * tile_bytes);
            }
        }
    }

    // Multiplies by a matrix of several strips.
    void multiply(Product whole) const {
        Product part = whole;
        part.num_rows = tile_rows;
        for (int64_t row = 0; row < whole.num_rows; row += tile_rows) {
            tiles.multiply(part);
            part.weights =
                static_cast<const char*>(part.weights) + tiles.strip_bytes(part.row_size);
            part.output += tile_rows;
        }
    }
};

// The neighbouring queries that attend to one source, whose cache has a row for each head.
struct Run {
    int64_t first_query, num_queries, num_keys;
    const KeyValueCache* cache;
};

}  // namespace

bool KernelOps::rounds(const Queries& queries) {
    return queries.may_round && queries.values->ne[0] / queries.num_heads % block_size == 0;
}

Tensor* KernelOps::attend_to_sources(const Queries& queries, const void* layer,
                                     const KeysAndValues* added) {
    if (!rounds(queries)) return Ops::attend_to_sources(queries, layer, added);
    const int64_t dim = queries.values->ne[0], time = queries.values->ne[1];
    const int64_t num_heads = queries.num_heads, head_dim = dim / num_heads;

    int64_t first_row = 0;
    for (const auto& source : state->new_sources()) {
        const RoundedHead layout(kernels_, head_dim, source->len);
        KeyValueCache& cache = source->caches[layer];
        cache.reserve(layout.width, num_heads, cache_memory());
        Tensor *keys = added->keys.values, *values = added->values;
        const auto pack = [=, &cache](Tensor*, int64_t head) {
            const int64_t offset = first_row * dim + head * head_dim;
            layout.pack(values_of(keys) + offset, values_of(values) + offset, dim,
                        values_of(cache.keys) + head * layout.width,
                        values_of(cache.values) + head * layout.width);
        };
        const int64_t work = 2 * dim * source->len * work_per_value;
        graph.schedule(for_each({num_heads, work, pack}, {1}, {keys, values}));
        first_row += source->rows.size();
    }

    std::vector<Run> runs;
    for (int64_t b = 0; b < queries.values->ne[2]; ++b) {
        SourceMemory& source = state->source_of(b);
        const KeyValueCache* cache = &source.caches[layer];
        if (runs.empty() || runs.back().cache != cache)
            runs.push_back({b * time, 0, source.len, cache});
        runs.back().num_queries += time;
    }
    Tensor* asked = queries.values;
    const int64_t num_runs = runs.size(), work = 2 * ggml_nelements(asked) * runs[0].num_keys;
    const auto attend_head = [=, scale = queries.scale](Tensor* result, int64_t task) {
        const Run& run = runs[task / num_heads];
        const int64_t head = task % num_heads;
        const RoundedHead layout(kernels_, head_dim, run.num_keys);
        const float* keys = values_of(run.cache->keys) + head * layout.width;
        const float* values = values_of(run.cache->values) + head * layout.width;
        for (int64_t first = 0; first < run.num_queries; first += queries_at_once) {
            const int64_t offset = (run.first_query + first) * dim + head * head_dim;
            layout.attend(values_of(asked) + offset,
                          std::min(queries_at_once, run.num_queries - first), dim, scale, keys,
                          values, values_of(result) + offset, scratch(layout.scratch_size()));
        }
    };
    return for_each({num_runs * num_heads, work, attend_head}, {dim, time, asked->ne[2]}, {asked});
}

}  // namespace unity
