#pragma once

#include <ggml.h>

#include <cstdint>
#include <vector>

namespace unity {

// A value in a graph. Its axes are in ggml's order, innermost first.
using Tensor = ggml_tensor;

// A batch of sequences: f32 `[dim, time, batch]`, or i32 token ids `[1, time, batch]`.
struct Seqs {
    Tensor* values = nullptr;
    std::vector<int32_t> lens;  // Empty if no sequence is padded.

    int64_t dim() const { return values->ne[0]; }
    int64_t time() const { return values->ne[1]; }
    int64_t batch() const { return values->ne[2]; }
    Seqs with(Tensor* other) const { return {other, lens}; }
};

}  // namespace unity
