#pragma once

#include "compute/ggml/ggml_ops.h"

namespace unity {

// The stock operations, arranged for a GPU: one step of a search has the same graph as the last,
// and only the values of its inputs differ.
class DeviceOps : public GgmlOps {
  public:
    DeviceOps(Executor& executor, Graph& nodes, State* remembered)
        : GgmlOps(executor, nodes, remembered),
          is_vulkan_(executor.kernels_name() == std::string("vulkan")) {}

    Tensor* attend_cached(const Queries& queries, const CachedRows& memory) override;
    void remember(KeyValueCache& cache, const std::vector<int32_t>& rows,
                  const KeysAndValues& added) override;

  protected:
    // A back end rounds the inputs itself, in whatever way its kernel for their shape needs.
    Tensor* inputs_for(const Matrix&, Tensor* columns) override { return columns; }
    Tensor* dot_products(Tensor* a, Tensor* b) override;

  private:
    bool is_vulkan_;
};

}  // namespace unity
