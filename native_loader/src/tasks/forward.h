// Runs one layer by name, on arrays that are not trusted.
#pragma once

#include <string>
#include <vector>

#include "file/model_file.h"
#include "layers/layer.h"

namespace unity {

struct ForwardResult {
    Tensor* values;  // Lasts until the executor's next graph.
    Shape shape;
    std::vector<int32_t> lens;
};

ForwardResult forward(const Layer& layer, Executor& executor,
                      const std::vector<unity_array>& inputs, State* state,
                      const std::string& output);

}  // namespace unity
