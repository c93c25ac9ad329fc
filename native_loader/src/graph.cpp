#include "graph.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "error.h"
#include "system.h"

namespace unity {

Executor::Executor(int num_threads, size_t max_nodes) : pool_(nullptr, ggml_threadpool_free) {
    check_range("the number of threads", num_threads, 0, GGML_MAX_N_THREADS);
    // ggml's threads spin while they wait, so more threads than cores is far slower.
    const int cores = std::min(available_cores(), GGML_MAX_N_THREADS);
    num_threads_ = num_threads = num_threads ? std::min(num_threads, cores) : cores;
    backend_.reset(ggml_backend_cpu_init());
    ggml_threadpool_params params = ggml_threadpool_params_default(num_threads);
    params.poll = 1;
    pool_.reset(ggml_threadpool_new(&params));
    ggml_backend_cpu_set_n_threads(backend_.get(), num_threads);
    ggml_backend_cpu_set_threadpool(backend_.get(), pool_.get());
    ggml_backend_cpu_set_abort_callback(
        backend_.get(),
        [](void* self) { return static_cast<Executor*>(self)->is_cancelled_.load(); }, this);
    allocator_.reset(ggml_gallocr_new(ggml_backend_get_default_buffer_type(backend_.get())));
    reserve(max_nodes);
}

void Executor::reserve(size_t max_nodes) {
    if (max_nodes <= max_nodes_) return;
    max_nodes_ = max_nodes;
    const size_t size_bytes =
        max_nodes * ggml_tensor_overhead() + ggml_graph_overhead_custom(max_nodes, false);
    nodes_.reset(ggml_init({size_bytes, nullptr, true}));
}

void Executor::check_cancelled() {
    if (is_cancelled_.exchange(false)) throw Error(UNITY_CANCELLED, "cancelled");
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
    Loop& loop = loops_.emplace_back();
    loop.graph = this;
    loop.count = count;
    loop.task = std::move(task);
    ne.resize(GGML_MAX_DIMS, 1);
    return ggml_custom_4d(*this, GGML_TYPE_F32, ne[0], ne[1], ne[2], ne[3], sources.data(),
                          sources.size(), run_loop, GGML_N_TASKS_MAX, &loop);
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

void Graph::run_loop(ggml_tensor* result, int, int num_threads, void* pointer) {
    Loop& loop = *static_cast<Loop*>(pointer);
    // Each thread takes a share of what is left: long runs at first, and short ones to end level.
    int64_t first = loop.next.load(std::memory_order_relaxed);
    while (first < loop.count && !loop.graph->executor_.is_cancelled_) {
        const int64_t end = first + std::max<int64_t>(1, (loop.count - first) / (2 * num_threads));
        if (!loop.next.compare_exchange_weak(first, end, std::memory_order_relaxed)) continue;
        try {
            for (; first < end; ++first) loop.task(result, first);
        } catch (const std::bad_alloc&) {  // An exception cannot pass through ggml's threads.
            loop.graph->has_failed_ = true;
        }
    }
}

void Graph::schedule(ggml_tensor* node) {
    ggml_build_forward_expand(graph_, node);
}

ggml_tensor* Graph::compute(ggml_tensor* output) {
    if (output->view_src || output->op == GGML_OP_NONE) output = ggml_cont(*this, output);
    ggml_set_output(output);
    schedule(output);
    // Reserving afresh matters: the allocator would reuse its plan for any graph of the same sizes.
    ggml_gallocr_t allocator = executor_.allocator_.get();
    if (!ggml_gallocr_reserve(allocator, graph_) || !ggml_gallocr_alloc_graph(allocator, graph_)) {
        // The allocator keeps a plan for the buffer that it failed to get.
        executor_.allocator_.reset(ggml_gallocr_new(ggml_backend_cpu_buffer_type()));
        throw std::bad_alloc();
    }
    for (const auto& [tensor, data] : inputs_) {
        if (tensor->data) ggml_backend_tensor_set(tensor, data.data(), 0, data.size());
    }
    const ggml_status status = ggml_backend_graph_compute(executor_.backend_.get(), graph_);
    executor_.check_cancelled();
    if (status != GGML_STATUS_SUCCESS || has_failed_) throw std::bad_alloc();
    return output;
}

}  // namespace unity
