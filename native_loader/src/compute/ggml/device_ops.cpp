#include "compute/ggml/device_ops.h"

namespace unity {
namespace {

// A graph changes once in this many steps. More would waste work on padding.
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
    // The padding is masked. It repeats row 0, because even a masked value must not be NaN.
    const int64_t length = memory.length();
    const int64_t padded_length = GGML_PAD(length, steps_per_graph);
    CachedRows padded = memory;
    padded.rows.clear();
    padded.lens.assign(memory.batch, length);
    for (auto own = memory.rows.begin(); own != memory.rows.end(); own += length) {
        padded.rows.insert(padded.rows.end(), own, own + length);
        padded.rows.insert(padded.rows.end(), padded_length - length, 0);
    }
    Queries padded_queries = queries;
    padded_queries.bias.rows.resize(padded_length);
    return GgmlOps::attend_cached(padded_queries, padded);
}

// The rows to write are an input. A view of them would be another node at each step.
void DeviceOps::remember(KeyValueCache& cache, int64_t first_row, const KeysAndValues& added) {
    const int64_t count = ggml_nrows(added.values);
    if (cache.capacity() < first_row + count) {
        // Moving a cache changes the graph, so a search makes room for many steps at once.
        const int64_t steps_ahead = added.keys.time() == 1 ? steps_per_graph : 1;
        cache.reserve(added.keys.dim(), first_row + count * steps_ahead, cache_memory());
    }
    Tensor* rows = graph.shared({"new rows", {first_row, count}, {}}, [&] {
        return ggml_reshape_1d(graph, graph.range(first_row, count), count);
    });
    const auto write = [&](Tensor* positions, Tensor* table) {
        Tensor* flat = ggml_reshape_2d(graph, positions, table->ne[0], count);
        graph.schedule(ggml_set_rows(graph, table, flat, rows));
    };
    write(added.keys.values, cache.keys);
    write(added.values, cache.values);
}

}  // namespace unity
