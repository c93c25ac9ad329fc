// The normalizers of `tokenizers` that a pipeline may name.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace unity {

// One line of a tokenizer's description. `docs/formats.md` lists them.
struct PipelineStep {
    std::string_view name, argument, text;
};

using Normalizer = std::function<std::u32string(std::u32string_view)>;

// Null if `step` is not a normalizer. Its memory must outlive the result.
Normalizer make_normalizer(const PipelineStep& step);

}  // namespace unity
