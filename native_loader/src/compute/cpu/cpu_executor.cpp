#include "compute/cpu/cpu_executor.h"

#include <algorithm>

#include "base/system.h"
#include "compute/allocation.h"
#include "compute/cpu/kernel_ops.h"
#include "compute/cpu/stock_nodes.h"
#include "compute/cpu/thread_pool.h"

namespace unity {
namespace {

constexpr int max_threads = 512;
// Some microseconds' worth. Sharing less gains nothing, and keeps workers spinning.
constexpr int64_t min_shared_work = 1 << 17;
// More than the records that ggml's allocator keeps for a node and its sources.
constexpr size_t plan_bytes_per_node = 1024;

// More threads than cores would only take turns.
int threads_to_use(int requested) {
    check_range("the number of threads", requested, 0, max_threads);
    return std::min(requested ? requested : max_threads, available_cores());
}

class CpuExecutor : public Executor {
  public:
    explicit CpuExecutor(int num_threads)
        : pool_(threads_to_use(num_threads)), stock_nodes_(pool_) {
        ggml_cpu_init();
    }

    std::unique_ptr<Ops> begin(State* state) override {
        graph_.clear();
        if (is_stock_only_) return std::make_unique<GgmlOps>(*this, graph_, state);
        if (kernels_) return std::make_unique<KernelOps>(*this, graph_, state, *kernels_);
        return std::make_unique<PortableOps>(*this, graph_, state);
    }

    void run(Graph& graph) override {
        ggml_cgraph* nodes = graph.build();
        allocate(nodes);
        graph.upload_inputs();
        for (int i = 0; i < ggml_graph_n_nodes(nodes); ++i) {
            Tensor* node = ggml_graph_node(nodes, i);
            compute(node);
            const std::string* matrix = observer ? graph.matrix_marked_by(node) : nullptr;
            if (matrix) observer(*matrix, values_of(node), node->ne[1], node->ne[0]);
            check_cancelled();
        }
    }

    const char* kernels_name() const override { return kernels_ ? kernels_->name : "ggml"; }
    int num_threads() const override { return pool_.num_threads(); }

  private:
    // Gives memory to every tensor that has none.
    void allocate(ggml_cgraph* nodes) {
        require_memory(ggml_graph_n_nodes(nodes) * plan_bytes_per_node);
        if (!allocator_) allocator_.reset(ggml_gallocr_new(ggml_backend_cpu_buffer_type()));
        // Reserving afresh matters: the allocator would reuse its plan for any graph of these
        // sizes.
        if (!ggml_gallocr_reserve(allocator_.get(), nodes) ||
            !ggml_gallocr_alloc_graph(allocator_.get(), nodes)) {
            allocator_.reset();  // It keeps a plan for the buffer that it failed to get.
            throw std::bad_alloc();
        }
    }

    void compute(Tensor* node) {
        if (node->op != GGML_OP_CUSTOM) return stock_nodes_.compute(node);
        const Loop& loop = *static_cast<const Loop*>(node->extra);
        if (loop.work < min_shared_work) {
            for (int64_t number = 0; number < loop.count; ++number) loop.task(node, number);
            return;
        }
        pool_.run(loop.count, [&](int64_t number, int) {
            if (!is_cancelled()) loop.task(node, number);
        });
    }

    const Kernels* const kernels_ = choose_kernels();
    const bool is_stock_only_ = wants_stock_operations();
    ThreadPool pool_;
    StockNodes stock_nodes_;
    Graph graph_;
    ggml_gallocr_ptr allocator_;
};

}  // namespace

std::unique_ptr<Executor> make_cpu_executor(int num_threads) {
    return std::make_unique<CpuExecutor>(num_threads);
}

}  // namespace unity
