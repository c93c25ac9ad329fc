// Runs one layer by name, on arrays that are not trusted.
#pragma once

#include <string>
#include <vector>

#include "graph.h"
#include "model.h"

namespace unity {

struct ForwardResult {
    ggml_tensor* values;  // Lasts until the executor's next graph.
    Shape shape;
    std::vector<int32_t> lens;
};

ForwardResult forward(const Layer& layer, Executor& executor,
                      const std::vector<unity_array>& inputs, State* state,
                      const std::string& output);

}  // namespace unity
