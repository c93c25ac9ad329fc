// The cache of keys and values on our kernels. A batch reads all of it from memory at every step,
// so it is kept in f16 where that is allowed.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/system.h"
#include "compute/cpu/kernel_ops.h"

namespace unity {
namespace {

// Divides a row by the power of two that puts its peak near the top of f16's range, and returns
// that. So no row is too large or too small.
UNITY_VECTORIZED float fit_to_f16(const float* row, int64_t size, float* __restrict fitted) {
    constexpr int32_t exponent_bits = 0x7f800000, top_exponent = 14;
    int32_t peak = (top_exponent + 1) << 23;  // The least that leaves the scale a normal float.
    for (int64_t i = 0; i < size; ++i) {
        int32_t bits;
        std::memcpy(&bits, row + i, sizeof(bits));
        peak = std::max(peak, bits & exponent_bits);
    }
    const float scale = std::ldexp(1.f, (peak >> 23) - 127 - top_exponent), factor = 1 / scale;
    for (int64_t i = 0; i < size; ++i) fitted[i] = row[i] * factor;
    return scale;
}

}  // namespace

void KernelOps::remember(KeyValueCache& cache, const std::vector<int32_t>& rows,
                         const KeysAndValues& added) {
    RowBlocks& blocks = cache.blocks;
    const int64_t dim = added.keys.dim(), count = rows.size();
    blocks.reserve(added.may_be_f16 ? GGML_TYPE_F16 : GGML_TYPE_F32, dim,
                   *std::max_element(rows.begin(), rows.end()) + 1, state->arena());
    Tensor *keys = added.keys.values, *values = added.values;
    const auto write_row = [=, &blocks](Tensor*, int64_t i) {
        for (const int side : {0, 1}) {
            const float* own = values_of(side ? values : keys) + i * dim;
            char* target = blocks.row(rows[i]) + side * blocks.key_bytes;
            float& scale = blocks.scales(rows[i])[side];
            if (blocks.type == GGML_TYPE_F16) {
                float* fitted = scratch(dim);
                scale = fit_to_f16(own, dim, fitted);
                kernels_.encode_f16(fitted, dim, reinterpret_cast<uint16_t*>(target), nullptr);
            } else {
                scale = 1;
                std::memcpy(target, own, blocks.key_bytes);
            }
        }
    };
    const int64_t work = 2 * dim * count * work_per_value;
    graph.schedule(for_each({count, work, write_row}, {1}, {keys, values}));
}

KeysAndValues KernelOps::recall(const CachedRows& memory) {
    const RowBlocks& blocks = memory.cache->blocks;
    const int64_t dim = blocks.dim, count = memory.rows.size();
    const auto read = [&](int side) {
        const auto read_row = [=, &blocks, rows = memory.rows](Tensor* result, int64_t i) {
            float* own = values_of(result) + i * dim;
            const char* stored = blocks.row(rows[i]) + side * blocks.key_bytes;
            decode_row(blocks.type, {stored, blocks.key_bytes}, dim, own);
            const float scale = blocks.scales(rows[i])[side];
            for (int64_t d = 0; d < dim; ++d) own[d] *= scale;
        };
        return for_each({count, dim * count * work_per_value, read_row},
                        {dim, memory.length(), memory.batch}, {});
    };
    return {{read(0), memory.lens}, read(1)};
}

// A task is one whole sequence, because the beams of a sentence share rows and a thread takes
// neighbouring tasks. If that would give too few tasks, each has only a group of a sequence's
// heads.
Tensor* KernelOps::attend_cached(const Queries& queries, const CachedRows& memory) {
    if (queries.values->ne[1] > 1) return Ops::attend_cached(queries, memory);
    const RowBlocks& blocks = memory.cache->blocks;
    const int64_t dim = blocks.dim, num_heads = queries.num_heads, length = memory.length();
    int64_t num_groups = memory.batch >= 8 * num_threads_ ? 1 : num_threads_;
    while (num_heads % num_groups) --num_groups;
    std::vector<Tensor*> sources = {queries.values};
    Tensor* bias = queries.bias.table ? bias_by_distance(queries.bias) : nullptr;
    if (bias) sources.push_back(bias);
    const auto attend =
        blocks.type == GGML_TYPE_F16 ? kernels_.attend_cached_f16 : kernels_.attend_cached_f32;

    const auto attend_group = [=, &blocks](Tensor* result, int64_t task) {
        const int64_t group = task / memory.batch, sequence = task % memory.batch;
        const int64_t first = sequence * dim + group * dim / num_groups;
        thread_local std::vector<const char*> keys;
        keys.resize(memory.lens.empty() ? length : memory.lens[sequence]);
        const size_t offset_bytes = group * blocks.key_bytes / num_groups;
        for (size_t j = 0; j < keys.size(); ++j) {
            keys[j] = blocks.row(memory.rows[sequence * length + j]) + offset_bytes;
        }
        CachedAttention step{};
        step.query = values_of(queries.values) + first;
        step.keys = keys.data();
        step.num_keys = keys.size();
        step.bytes_to_value = blocks.key_bytes;
        step.bytes_to_scales = blocks.bytes_to_scales() - offset_bytes;
        step.output = values_of(result) + first;
        step.head_dim = dim / num_heads;
        step.num_heads = num_heads / num_groups;
        step.scale = queries.scale;
        if (bias) {
            const int64_t skipped =
                queries.bias.skipped.empty() ? 0 : queries.bias.skipped[sequence];
            step.bias = values_of(bias) + skipped * num_heads + group * step.num_heads;
        }
        step.bias_stride = num_heads;
        attend(step, scratch((length + 1) * (num_heads + 16)));
    };
    const int64_t work = 2 * dim * length * memory.batch * work_per_value;
    return for_each({num_groups * memory.batch, work, attend_group}, {dim, 1, memory.batch},
                    sources);
}

}  // namespace unity
