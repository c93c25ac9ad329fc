#pragma once

#include <ggml-cpp.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "compute/allocation.h"
#include "compute/device.h"
#include "compute/matrix.h"
#include "compute/tensor.h"

namespace unity {

// Hands a file's tensors to the layers that claim them, and owns the memory they end up in.
//
// A tensor that is missing or misshapen is noted, and its claim returns nothing, so that
// `check()` can list every problem together.
class Weights {
  public:
    explicit Weights(const ModelFile& file) : file_(file) {}

    const Matrix* matrix(const std::string& name, const Shape& shape);

    // Claims a tensor, and returns a copy of its values in f32.
    std::vector<float> values(const std::string& name, const Shape& shape);
    // Returns a tensor that will hold `values` once `place_on` has been called.
    Tensor* constant(const std::vector<float>& values);

    // Claims a tensor that no layer reads.
    void ignore(const std::string& name, const Shape& shape);
    void ignore_all_under(const std::string& layer);

    // Throws a message that lists every missing, unclaimed and misshapen tensor, if there is one.
    void check() const;

    // Returns how much memory the claimed weights would take on a GPU.
    size_t size_bytes() const;
    // Allocates the weights' memory on the device. Call it once, after the last claim.
    void place_on(const Device& device);
    // Reads every matrix that is still in the file. Thread-safe.
    void preload(const Share& share) const;

  private:
    const StoredTensor* claim(const std::string& name, const Shape& shape, bool is_weight);
    ggml_context* context_with_room();

    const ModelFile& file_;
    std::vector<Context> contexts_;
    std::vector<Buffer> buffers_;
    std::vector<std::pair<Tensor*, std::vector<float>>> unplaced_constants_;
    PageArena arena_;
    std::map<std::pair<const StoredTensor*, int64_t>, Matrix> matrices_;
    size_t constant_bytes_ = 0;
    std::set<const StoredTensor*> claimed_;
    std::set<std::string> missing_, misshapen_;
};

}  // namespace unity
