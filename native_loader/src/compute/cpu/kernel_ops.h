#pragma once

#include "compute/cpu/kernels.h"
#include "compute/cpu/portable_ops.h"

namespace unity {

// The operations for which a CPU has kernels of ours.
class KernelOps : public PortableOps {
  public:
    KernelOps(Executor& executor, Graph& nodes, State* remembered, const Kernels& kernels)
        : PortableOps(executor, nodes, remembered),
          kernels_(kernels),
          num_threads_(executor.num_threads()) {}

    Tensor* layer_norm(Tensor* x, Tensor* weight, Tensor* bias, float eps) override;
    Tensor* rms_norm(Tensor* x, Tensor* weight, float eps) override;
    Tensor* activate(Function function, Tensor* x) override;
    Tensor* gate(Tensor* x) override;
    Tensor* convolve_depthwise(Tensor* x, Tensor* taps) override;
    Tensor* attend(const Queries& queries, const KeysAndValues& memory) override;

    // These three are defined in `kernel_cache.cpp`.
    void remember(KeyValueCache& cache, const std::vector<int32_t>& rows,
                  const KeysAndValues& added) override;
    KeysAndValues recall(const CachedRows& memory) override;
    Tensor* attend_cached(const Queries& queries, const CachedRows& memory) override;

    // This and `rounds` are defined in `rounded_sources.cpp`.
    Tensor* attend_to_sources(const Queries& queries, const void* layer,
                              const KeysAndValues* added) override;

    // This is defined in `kernel_convolutions.cpp`.
    Tensor* convolve(const Matrix& weight, Tensor* x, const Convolution& convolution) override;

    // This and the products are defined in `kernel_products.cpp`.
    Tensor* project_large(const Matrix& weight, Tensor* x, Tensor* bias) override;

    // This is defined in `kernel_vocabulary.cpp`.
    std::vector<Scores> best_tokens(const Matrix& weight, Tensor* bias, Tensor* hidden,
                                    const std::vector<Query>& queries, bool exact) override;

  protected:
    Tensor* product(const Matrix& weight, Tensor* x, Tensor* bias) override;
    Tensor* dot_products(Tensor* a, Tensor* b) override;

  private:
    // A matrix in strips of `tile_rows` rows, the kernel that multiplies by one, and the inputs in
    // the form that it takes.
    struct Strips {
        const char* data;
        int64_t strip_bytes;
        void (*multiply)(const Product&);
        Tensor* inputs;
    };

    // How a product is divided. One task computes a run of rows.
    struct Runs {
        int64_t num_rows;      // A multiple of `tile_rows`.
        int64_t output_width;  // The result has room for this many floats at each position.
        // If set, it is called for each position of the result, while the run is in the cache.
        std::function<void(float* position, int64_t run)> finish;
    };

    // Returns room for `size` floats, aligned to a cache line. The thread's next task reuses it.
    static float* scratch(size_t size);

    // Maps each position of `x` to `dim` values.
    using Map = std::function<void(const float* position, float* result)>;
    Tensor* map_positions(Tensor* x, int64_t dim, Map map);

    // Returns the bias as `[heads, distances]`. Layers that share a table share the result too.
    Tensor* bias_by_distance(const DistanceBias& bias);

    static bool rounds(const Queries& queries);

    Tensor* rounded_inputs(Tensor* x, InputForm form);
    Strips strips_of(const Matrix& weight, Tensor* x, bool is_rough);
    Tensor* multiply_strips(const Matrix& weight, Strips strips, Tensor* bias, Runs runs);

    const Kernels& kernels_;
    int num_threads_;
};

}  // namespace unity
