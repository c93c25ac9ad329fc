// Keeps one bad item of a call from spoiling the others.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace unity {

using Texts = std::vector<std::string_view>;

// Runs the work on a call's items, and records the errors that an item is to blame for. Every other
// error passes through.
class Failures {
  public:
    using Batch = std::vector<size_t>;  // The indices of some items.

    // An item is a text or, if there are `targets`, a text and its target.
    explicit Failures(const Texts& texts, const Texts& targets = {});

    const std::vector<std::optional<Error>>& errors() const { return errors_; }

    // Runs `work` for one item, unless that has failed already. Returns whether it succeeded.
    bool attempt(size_t index, const std::function<void()>& work);
    // Runs `work` on the batch. If an item may be why that fails, runs it on each half.
    void attempt_together(const Batch& batch, const std::function<void(const Batch&)>& work);

  private:
    std::vector<size_t> sizes_bytes_;
    std::vector<std::optional<Error>> errors_;
};

}  // namespace unity
