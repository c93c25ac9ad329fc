#pragma once

#include <ggml-cpp.h>

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "compute/cpu/stock_nodes.h"
#include "compute/cpu/thread_pool.h"
#include "kernels/kernels.h"
#include "state.h"

namespace unity {

inline float* floats(const ggml_tensor* tensor) {
    return static_cast<float*>(tensor->data);
}

// A batch of sequences: f32 `[dim, time, batch]`, or i32 token ids `[time, batch]`.
struct Seqs {
    ggml_tensor* values = nullptr;
    std::vector<int32_t> lens;  // Empty if no sequence is padded.

    int64_t dim() const { return values->ne[0]; }
    int64_t time() const { return values->ne[1]; }
    int64_t batch() const { return values->ne[2]; }
    Seqs with(ggml_tensor* other) const { return {other, lens}; }
};

// Threads and scratch memory, for one graph at a time.
class Executor {
  public:
    Executor(int num_threads, size_t max_nodes);

    int num_threads() const { return pool_.num_threads(); }

    // From any thread. The running graph, or else the next, then throws.
    void cancel() { is_cancelled_ = true; }
    void check_cancelled();
    // Makes room for a graph of this many nodes. No `Graph` may exist meanwhile.
    void reserve(size_t max_nodes);

    const Kernels* const kernels = choose_kernels();
    // If set, sees the name of each weight matrix, and the rows of inputs that it multiplies.
    std::function<void(const std::string&, const float*, int64_t num_rows, int64_t row_size)>
        observer;

  private:
    friend class Graph;

    // Gives memory to every tensor of `graph` that has none.
    void allocate(ggml_cgraph* graph);

    ThreadPool pool_;
    StockNodes stock_nodes_;
    ggml_gallocr_ptr allocator_;
    size_t max_nodes_ = 0;
    ggml_context_ptr nodes_;
    std::atomic<bool> is_cancelled_ = false;
};

// One computation. Layers add nodes to it, and `compute` runs them.
class Graph {
  public:
    explicit Graph(Executor& executor, State* state = nullptr);

    // So that a graph can be passed to ggml's functions.
    operator ggml_context*() const { return executor_.nodes_.get(); }

    const Kernels* kernels() const { return executor_.kernels; }
    int num_threads() const { return executor_.num_threads(); }
    State* state() const { return state_; }
    int64_t first_step() const { return state_ ? state_->num_steps() : 0; }

    std::vector<Span> spans;  // Set if the input's rows are several sequences, packed.

    // These copy their data.
    ggml_tensor* input(ggml_type type, const void* data, int64_t ne0, int64_t ne1 = 1,
                       int64_t ne2 = 1, int64_t ne3 = 1);
    ggml_tensor* indices(const std::vector<int32_t>& values);
    ggml_tensor* range(int32_t start, int64_t size);

    // Builds a tensor once for all the layers that ask for it by the same key.
    using Key = std::tuple<std::string, std::vector<int64_t>, std::vector<int32_t>>;
    ggml_tensor* shared(Key key, const std::function<ggml_tensor*()>& build);

    // `[keys, queries, 1, batch]` of 0 and -inf, or null if every key may be seen. The last query
    // has the position of the last key.
    ggml_tensor* attention_mask(int64_t num_queries, int64_t num_keys, Visibility visibility,
                                const std::vector<int32_t>& key_lens);
    ggml_tensor* zero_padding(const Seqs& x);

    // An f32 node of the shape `ne`, whose threads call `task` once for each number below `count`.
    using Task = std::function<void(ggml_tensor* result, int64_t number)>;
    ggml_tensor* for_each(int64_t count, std::vector<int64_t> ne, std::vector<ggml_tensor*> sources,
                          Task task);

    // Maps each position of a contiguous `x` to `dim` values.
    using Map = std::function<void(const float* position, float* result)>;
    ggml_tensor* map_positions(ggml_tensor* x, int64_t dim, Map map);

    // Shows `x` to the executor's observer. `weight` must outlive the graph.
    void observe(const std::string& weight, ggml_tensor* x);

    // Schedules a node that the output does not depend on, before any added later.
    void schedule(ggml_tensor* node);

    // Returns `output`, contiguous, with data that lasts until the executor's next graph.
    ggml_tensor* compute(ggml_tensor* output);

  private:
    struct Loop {
        int64_t count;
        Task task;
    };

    void compute_node(ggml_tensor* node);

    Executor& executor_;
    State* state_;
    ggml_cgraph* graph_;
    std::vector<std::pair<ggml_tensor*, std::string>> inputs_;
    std::map<Key, ggml_tensor*> shared_;
    std::deque<Loop> loops_;
};

}  // namespace unity
