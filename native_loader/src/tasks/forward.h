// Runs one layer by name, on arrays that are not trusted.
#pragma once

#include <string>
#include <vector>

#include "file/model_file.h"
#include "layers/layer.h"

namespace unity {

struct ForwardResult {
    std::vector<float> values;
    Shape shape;
    std::vector<int32_t> lens;
};

ForwardResult forward(const Layer& layer, Executor& executor,
                      const std::vector<unity_array>& inputs, State* state,
                      const std::string& output);

}  // namespace unity
