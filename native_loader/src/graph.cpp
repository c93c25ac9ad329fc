#include "graph.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compute/allocation.h"
#include "error.h"
#include "system.h"

namespace unity {
namespace {

constexpr int max_threads = 512;
// More than the records that ggml's allocator keeps for a node and its sources.
constexpr size_t plan_bytes_per_node = 1024;

// More threads than cores would only take turns.
int threads_to_use(int requested) {
    check_range("the number of threads", requested, 0, max_threads);
    return std::min(requested ? requested : max_threads, available_cores());
}

}  // namespace

Executor::Executor(int num_threads, size_t max_nodes)
    : pool_(threads_to_use(num_threads)), stock_nodes_(pool_) {
    ggml_cpu_init();
    reserve(max_nodes);
}

void Executor::reserve(size_t max_nodes) {
    if (max_nodes <= max_nodes_) return;
    nodes_ = new_context(max_nodes * ggml_tensor_overhead() +
                         ggml_graph_overhead_custom(max_nodes, false));
    max_nodes_ = max_nodes;
}

void Executor::allocate(ggml_cgraph* graph) {
    require_memory(ggml_graph_n_nodes(graph) * plan_bytes_per_node);
    if (!allocator_) allocator_.reset(ggml_gallocr_new(ggml_backend_cpu_buffer_type()));
    // Reserving afresh matters: the allocator would reuse its plan for any graph of the same sizes.
    if (!ggml_gallocr_reserve(allocator_.get(), graph) ||
        !ggml_gallocr_alloc_graph(allocator_.get(), graph)) {
        allocator_.reset();  // It keeps a plan for the buffer that it failed to get.
        throw std::bad_alloc();
    }
}

void Executor::check_cancelled() {
    if (is_cancelled_ && is_cancelled_.exchange(false)) throw Error(UNITY_CANCELLED, "cancelled");
}

Graph::Graph(Executor& executor, State* state) : executor_(executor), state_(state) {
    ggml_reset(*this);
    graph_ = ggml_new_graph_custom(*this, executor.max_nodes_, false);
}

ggml_tensor* Graph::input(ggml_type type, const void* data, int64_t ne0, int64_t ne1, int64_t ne2,
                          int64_t ne3) {
    ggml_tensor* tensor = ggml_new_tensor_4d(*this, type, ne0, ne1, ne2, ne3);
    ggml_set_input(tensor);
    inputs_.emplace_back(tensor, std::string(static_cast<const char*>(data), ggml_nbytes(tensor)));
    return tensor;
}

ggml_tensor* Graph::indices(const std::vector<int32_t>& values) {
    return input(GGML_TYPE_I32, values.data(), values.size());
}

ggml_tensor* Graph::range(int32_t start, int64_t size) {
    std::vector<int32_t> values(size);
    std::iota(values.begin(), values.end(), start);
    return indices(values);
}

ggml_tensor* Graph::shared(Key key, const std::function<ggml_tensor*()>& build) {
    ggml_tensor*& tensor = shared_[std::move(key)];
    if (!tensor) tensor = build();
    return tensor;
}

ggml_tensor* Graph::attention_mask(int64_t num_queries, int64_t num_keys, Visibility visibility,
                                   const std::vector<int32_t>& key_lens) {
    const auto [causal, chunk_size, left_chunks] = visibility;
    if (key_lens.empty() && !chunk_size && (!causal || num_queries == 1)) return nullptr;
    return shared(
        {"mask", {num_queries, num_keys, causal, chunk_size, left_chunks}, key_lens}, [&] {
            const int64_t batch = std::max<int64_t>(1, key_lens.size());
            std::vector<float> mask(batch * num_queries * num_keys, -INFINITY);
            for (int64_t b = 0; b < batch; ++b) {
                for (int64_t query = 0; query < num_queries; ++query) {
                    const auto [first, end] = visibility.keys_for(
                        num_keys - num_queries + query, key_lens.empty() ? num_keys : key_lens[b]);
                    std::fill_n(&mask[(b * num_queries + query) * num_keys + first], end - first,
                                0.0f);
                }
            }
            return input(GGML_TYPE_F32, mask.data(), num_keys, num_queries, 1, batch);
        });
}

ggml_tensor* Graph::zero_padding(const Seqs& x) {
    if (x.lens.empty()) return x.values;
    ggml_tensor* keep = shared({"keep", {x.time()}, x.lens}, [&] {
        std::vector<float> ones(x.batch() * x.time());
        for (int64_t b = 0; b < x.batch(); ++b) std::fill_n(&ones[b * x.time()], x.lens[b], 1.0f);
        return input(GGML_TYPE_F32, ones.data(), 1, x.time(), x.batch());
    });
    return ggml_mul(*this, x.values, keep);
}

ggml_tensor* Graph::for_each(int64_t count, std::vector<int64_t> ne,
                             std::vector<ggml_tensor*> sources, Task task) {
    ne.resize(GGML_MAX_DIMS, 1);
    // ggml only plans this node's memory. `compute_node` runs it.
    ggml_tensor* node = ggml_custom_4d(*this, GGML_TYPE_F32, ne[0], ne[1], ne[2], ne[3],
                                       sources.data(), sources.size(), nullptr, 1, nullptr);
    node->extra = &loops_.emplace_back(Loop{count, std::move(task)});
    return node;
}

ggml_tensor* Graph::map_positions(ggml_tensor* x, int64_t dim, Map map) {
    return for_each(ggml_nrows(x), {dim, x->ne[1], x->ne[2]}, {x}, [=](ggml_tensor* y, int64_t i) {
        map(floats(x) + i * x->ne[0], floats(y) + i * dim);
    });
}

void Graph::observe(const std::string& weight, ggml_tensor* x) {
    if (!executor_.observer) return;
    schedule(for_each(1, {1}, {x}, [this, x, &weight](ggml_tensor*, int64_t) {
        executor_.observer(weight, floats(x), ggml_nrows(x), x->ne[0]);
    }));
}

void Graph::compute_node(ggml_tensor* node) {
    if (node->op != GGML_OP_CUSTOM) return executor_.stock_nodes_.compute(node);
    const Loop& loop = *static_cast<const Loop*>(node->extra);
    executor_.pool_.run(loop.count, [&](int64_t number, int) {
        if (!executor_.is_cancelled_) loop.task(node, number);
    });
}

void Graph::schedule(ggml_tensor* node) {
    ggml_build_forward_expand(graph_, node);
}

ggml_tensor* Graph::compute(ggml_tensor* output) {
    if (output->view_src || output->op == GGML_OP_NONE) output = ggml_cont(*this, output);
    ggml_set_output(output);
    schedule(output);
    executor_.allocate(graph_);
    for (const auto& [tensor, data] : inputs_) {
        if (tensor->data) ggml_backend_tensor_set(tensor, data.data(), 0, data.size());
    }
    for (int i = 0; i < ggml_graph_n_nodes(graph_); ++i) {
        compute_node(ggml_graph_node(graph_, i));
        executor_.check_cancelled();
    }
    return output;
}

}  // namespace unity
