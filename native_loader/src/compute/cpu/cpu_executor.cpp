#include "compute/cpu/cpu_executor.h"

#include <algorithm>
#include <utility>

#include "base/system.h"
#include "compute/allocation.h"
#include "compute/cpu/kernel_ops.h"
#include "compute/cpu/stock_nodes.h"
#include "compute/cpu/thread_pool.h"

namespace unity {
namespace {

// This is a few microseconds of work. Sharing less gains nothing, and keeps workers spinning.
constexpr int64_t min_shared_work = 1 << 17;

// More threads than cores would only take turns.
int threads_to_use(int requested) {
    return requested ? std::min(requested, available_cores()) : available_cores();
}

class CpuExecutor : public Executor {
  public:
    CpuExecutor(int num_threads, const Kernels* kernels, bool is_stock_only)
        : kernels_(kernels),
          is_stock_only_(is_stock_only),
          pool_(num_threads),
          stock_nodes_(pool_) {
        ggml_cpu_init();
    }

    std::unique_ptr<Ops> begin(State* state) override {
        graph_.clear();
        if (is_stock_only_) return std::make_unique<Ops>(*this, graph_, state);
        if (kernels_) return std::make_unique<KernelOps>(*this, graph_, state, *kernels_);
        return std::make_unique<PortableOps>(*this, graph_, state);
    }

    void run(Graph& graph) override {
        ggml_cgraph* nodes = graph.build();
        if (!allocate_graph(allocator_, memory(), nodes)) throw std::bad_alloc();
        ++usage.num_graphs;
        graph.upload_inputs();
        for (int i = 0; i < ggml_graph_n_nodes(nodes); ++i) {
            Tensor* node = ggml_graph_node(nodes, i);
            compute(node);
            const std::string* matrix = observer ? graph.matrix_marked_by(node) : nullptr;
            if (matrix) observer(*matrix, values_of(node), node->ne[1], node->ne[0]);
            check_cancelled();
        }
    }

    Tensor* fetch(Tensor* output) override { return output; }

    ggml_backend_buffer_type_t memory() const override { return ggml_backend_cpu_buffer_type(); }
    const char* kernels_name() const override { return kernels_ ? kernels_->name : "ggml"; }
    int num_threads() const override { return pool_.num_threads(); }

    void share(int64_t count, const std::function<void(int64_t)>& task) override {
        pool_.run(count, [&](int64_t number, int) { task(number); });
    }

    // Each lane starts threads of its own, beside those of this executor.
    int max_lanes() const override { return observer || is_web_assembly ? 1 : num_threads(); }

    void run_lanes(int count, const std::function<void(Executor&)>& job) override {
        if (count == 1) return job(*this);
        if (lanes_.size() != size_t(count)) make_lanes(count);
        try {
            share(count, [&](int64_t number) { job(*lanes_[number]); });
        } catch (...) {
            check_cancelled();  // A lane sees the request to cancel, but only this call clears it.
            throw;
        }
        for (const auto& lane : lanes_)
            usage.num_graphs += std::exchange(lane->usage.num_graphs, 0);
    }

  private:
    void make_lanes(int count) {
        lanes_.clear();
        for (int number = 0; number < count; ++number) {
            const int own_threads = (num_threads() + number) / count;
            lanes_.push_back(std::make_unique<CpuExecutor>(own_threads, kernels_, is_stock_only_));
            lanes_.back()->owner_ = this;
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

    const Kernels* const kernels_;
    const bool is_stock_only_;
    ThreadPool pool_;
    StockNodes stock_nodes_;
    Graph graph_;
    ggml_gallocr_ptr allocator_;
    std::vector<std::unique_ptr<CpuExecutor>> lanes_;
};

}  // namespace

std::unique_ptr<Executor> make_cpu_executor(int num_threads) {
    return std::make_unique<CpuExecutor>(threads_to_use(num_threads), choose_kernels(),
                                         wants_stock_operations());
}

}  // namespace unity
