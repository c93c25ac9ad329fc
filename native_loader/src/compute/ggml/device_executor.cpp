#include "compute/ggml/device_executor.h"

#include <ggml-cpu.h>

#include <algorithm>
#include <cstring>
#include <deque>

#include "compute/ops.h"

namespace unity {
namespace {

// A search's graph changes once in this many steps. A larger number would waste work on padding.
constexpr int64_t steps_per_graph = 32;

// The stock operations, arranged for a GPU: one step of a search has the same graph as the last,
// and only the values of its inputs differ.
class DeviceOps : public Ops {
  public:
    DeviceOps(Executor& executor, Graph& nodes, State* remembered)
        : Ops(executor, nodes, remembered),
          is_vulkan_(executor.kernels_name() == std::string("vulkan")) {}

    Tensor* attend_cached(const Queries& queries, const CachedRows& memory) override {
        const bool is_one_step = queries.values->ne[1] == 1;
        if (!memory.grows || !is_one_step) return Ops::attend_cached(queries, memory);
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
        return Ops::attend_cached(padded_queries, padded);
    }

    void remember(KeyValueCache& cache, const std::vector<int32_t>& rows,
                  const KeysAndValues& added) override {
        const int64_t end = *std::max_element(rows.begin(), rows.end()) + 1;
        if (cache.capacity() < end && added.keys.time() == 1) {
            // Moving a cache changes the graph, so a search makes room for many steps at once.
            cache.reserve(added.keys.dim(), end + rows.size() * (steps_per_graph - 1),
                          cache_memory());
        }
        Ops::remember(cache, rows, added);
    }

  protected:
    // A back end rounds the inputs itself, in whatever way its kernel for their shape needs.
    Tensor* inputs_for(const Matrix&, Tensor* columns) override { return columns; }

    Tensor* dot_products(Tensor* a, Tensor* b) override {
        // Vulkan would make this copy itself, but in f16.
        if (is_vulkan_ && !ggml_is_contiguous(a)) a = ggml_cont(graph, a);
        Tensor* products = ggml_mul_mat(graph, a, b);
        ggml_prec_set_acc(products, GGML_PREC_F32);  // A GPU would otherwise sum in f16.
        return products;
    }

  private:
    bool is_vulkan_;
};

// A tensor's values, copied from a device.
struct HostTensor {
    explicit HostTensor(const Tensor* original) : tensor(*original), bytes(ggml_nbytes(original)) {
        ggml_backend_tensor_get(original, bytes.data(), 0, bytes.size());
        tensor.data = bytes.data();
        tensor.buffer = nullptr;
        tensor.view_src = nullptr;
        tensor.extra = nullptr;
    }

    Tensor tensor;
    std::vector<char> bytes;
};

ggml_backend_ptr start_back_end(ggml_backend_dev_t device) {
    ggml_backend_ptr back_end(ggml_backend_dev_init(device, nullptr));
    // ggml's threads stall on a busy machine.
    if (back_end && ggml_backend_is_cpu(back_end.get())) {
        ggml_backend_cpu_set_n_threads(back_end.get(), 1);
    }
    return back_end;
}

std::string describe(const Tensor* node) {
    const Tensor* source = node->src[0];
    return concat(ggml_op_desc(node), " of ", source->ne[1], " by ", source->ne[0], " values in ",
                  ggml_type_name(source->type));
}

class DeviceExecutor : public Executor {
  public:
    explicit DeviceExecutor(const Device& device)
        : device_(device),
          kernels_name_(device.name == "cpu" ? "device"
                                             : device.name.substr(0, device.name.find(':'))) {
        check_gpus_are_usable();
        back_end_ = start_back_end(device.handle);
        if (!back_end_) throw Error(UNITY_ERROR_DEVICE, concat("cannot start ", device.name));
    }

    ~DeviceExecutor() override {
        if (!are_gpus_lost_to_fork()) return;
        allocator_.release();
        back_end_.release();
    }

    std::unique_ptr<Ops> begin(State* state) override {
        check_gpus_are_usable();
        graph_.clear();
        fetched_.clear();
        return std::make_unique<DeviceOps>(*this, graph_, state);
    }

    void run(Graph& graph) override {
        ggml_cgraph* nodes = graph.build();
        if (!reuse_plan(nodes)) plan(nodes);
        ++usage.num_graphs;
        graph.upload_inputs();
        if (is_supported_ && !observer) {
            compute(back_end_.get(), nodes);
        } else {
            compute_node_by_node(graph, nodes);
        }
        check_cancelled();
    }

    Tensor* fetch(Tensor* output) override {
        usage.bytes_fetched += ggml_nbytes(output);
        return &fetched_.emplace_back(output).tensor;
    }

    ggml_backend_buffer_type_t memory() const override { return device_.memory(); }
    const char* kernels_name() const override { return kernels_name_.c_str(); }
    int num_threads() const override { return 1; }

  private:
    // Gives the graph the last graph's memory if their nodes are equal, and returns whether it did.
    // Every address is then the same, so CUDA recognises the graph and launches all its kernels at
    // once. This is safe because equal nodes fix how long each tensor lives, and the allocator
    // checks the sizes of the inputs itself.
    bool reuse_plan(ggml_cgraph* nodes) {
        if (planned_.size() != static_cast<size_t>(ggml_graph_n_nodes(nodes))) return false;
        for (size_t i = 0; i < planned_.size(); ++i) {
            if (std::memcmp(&planned_[i], ggml_graph_node(nodes, i), sizeof(Tensor))) return false;
        }
        if (!ggml_gallocr_alloc_graph(allocator_.get(), nodes)) run_out_of_memory();
        ++usage.num_reused_graphs;
        return true;
    }

    void plan(ggml_cgraph* nodes) {
        planned_.clear();
        std::vector<Tensor> records;
        is_supported_ = true;
        for (int i = 0; i < ggml_graph_n_nodes(nodes); ++i) {
            records.push_back(*ggml_graph_node(nodes, i));
            if (!supports(&records.back())) is_supported_ = false;
        }
        if (!allocate_graph(allocator_, memory(), nodes)) run_out_of_memory();
        planned_ = std::move(records);
    }

    [[noreturn]] void run_out_of_memory() {
        planned_.clear();
        allocator_.reset();
        fail_to_allocate(memory());
    }

    bool supports(const Tensor* node) const {
        return ggml_backend_dev_supports_op(device_.handle, node);
    }

    void compute(ggml_backend_t back_end, ggml_cgraph* nodes) const {
        const ggml_status status = ggml_backend_graph_compute(back_end, nodes);
        if (status == GGML_STATUS_SUCCESS) return;
        throw Error(UNITY_ERROR_DEVICE,
                    concat(device_.name, " failed: ", ggml_status_to_string(status)));
    }

    // Nodes wait in `pending` until the CPU needs their values.
    void compute_node_by_node(const Graph& graph, ggml_cgraph* nodes) {
        const int num_nodes = ggml_graph_n_nodes(nodes);
        const Context context = new_context(ggml_graph_overhead_custom(num_nodes, false));
        ggml_cgraph* pending = ggml_new_graph_custom(context.get(), num_nodes, false);
        const auto flush = [&] {
            if (ggml_graph_n_nodes(pending)) compute(back_end_.get(), pending);
            ggml_graph_clear(pending);
        };
        for (int i = 0; i < num_nodes; ++i) {
            Tensor* node = ggml_graph_node(nodes, i);
            if (const std::string* matrix = graph.matrix_marked_by(node)) {
                flush();
                const HostTensor inputs(node);
                observer(*matrix, values_of(&inputs.tensor), node->ne[1], node->ne[0]);
            } else if (supports(node)) {
                ggml_graph_add_node(pending, node);
            } else {
                flush();
                fall_back(node);
            }
        }
        flush();
    }

    // Computes a node on the CPU, from copies of its sources.
    void fall_back(Tensor* node) {
        usage.note_fallback(describe(node));
        // Its values are copied too, as some operations change only a part.
        HostTensor result(node);
        std::deque<HostTensor> sources;
        for (Tensor*& source : result.tensor.src) {
            if (source) source = &sources.emplace_back(source).tensor;
        }
        const Context context = new_context(ggml_graph_overhead_custom(1, false));
        ggml_cgraph* alone = ggml_new_graph_custom(context.get(), 1, false);
        ggml_graph_add_node(alone, &result.tensor);
        compute(start_back_end(ggml_cpu()).get(), alone);
        ggml_backend_tensor_set(node, result.bytes.data(), 0, result.bytes.size());
    }

    const Device device_;
    const std::string kernels_name_;
    ggml_backend_ptr back_end_;
    Graph graph_;
    ggml_gallocr_ptr allocator_;
    std::vector<Tensor> planned_;  // The last graph's nodes, as they were before they got memory.
    bool is_supported_ = true;     // Whether the device runs every one of them.
    std::deque<HostTensor> fetched_;
};

}  // namespace

std::unique_ptr<Executor> make_device_executor(const Device& device) {
    return std::make_unique<DeviceExecutor>(device);
}

}  // namespace unity
