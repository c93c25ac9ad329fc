#include "compute/ggml/device_ops.h"

#include <algorithm>

namespace unity {
namespace {

// A search's graph changes once in this many steps. A larger number would waste work on padding.
constexpr int64_t steps_per_graph = 32;

}  // namespace

Tensor* DeviceOps::dot_products(Tensor* a, Tensor* b) {
    // Vulkan would make this copy itself, but in f16.
    if (is_vulkan_ && !ggml_is_contiguous(a)) a = ggml_cont(graph, a);
    Tensor* products = ggml_mul_mat(graph, a, b);
    ggml_prec_set_acc(products, GGML_PREC_F32);  // A GPU would otherwise sum in f16.
    return products;
}

Tensor* DeviceOps::attend_cached(const Queries& queries, const CachedRows& memory) {
    const bool is_one_step = queries.values->ne[1] == 1;
    if (!memory.grows || !is_one_step) return GgmlOps::attend_cached(queries, memory);
    // The padding is masked. It repeats a row, because even a masked value must not be NaN.
    const int64_t length = memory.length();
    const int64_t padded_length = GGML_PAD(length, steps_per_graph);
    CachedRows padded = memory;
    padded.rows.clear();
    padded.lens.resize(memory.batch, length);
    for (auto own = memory.rows.begin(); own != memory.rows.end(); own += length) {
        padded.rows.insert(padded.rows.end(), own, own + length);
        padded.rows.insert(padded.rows.end(), padded_length - length, *own);
    }
    Queries padded_queries = queries;
    padded_queries.bias.rows.resize(padded_length);
    return GgmlOps::attend_cached(padded_queries, padded);
}

void DeviceOps::remember(KeyValueCache& cache, const std::vector<int32_t>& rows,
                         const KeysAndValues& added) {
    const int64_t end = *std::max_element(rows.begin(), rows.end()) + 1;
    if (cache.capacity() < end && added.keys.time() == 1) {
        // Moving a cache changes the graph, so a search makes room for many steps at once.
        cache.reserve(added.keys.dim(), end + rows.size() * (steps_per_graph - 1), cache_memory());
    }
    GgmlOps::remember(cache, rows, added);
}

}  // namespace unity
