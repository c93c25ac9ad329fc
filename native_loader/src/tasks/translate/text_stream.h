// Passes translations to `on_text`, a piece at a time.
#pragma once

#include <string>
#include <vector>

#include "base/error.h"

namespace unity {

// A batch that runs out of memory is tried again, so this remembers how much of each translation
// has gone, and sends nothing twice.
class TextStream {
  public:
    // The first of the texts has `first_index` in the call's result.
    TextStream(const unity_options& options, size_t first_index, size_t num_texts)
        : options_(options), first_index_(first_index), sent_bytes_(num_texts) {}

    // Sends the part of `so_far` that is new. It is the start of the translation of text `index`.
    void send(size_t index, const std::string& so_far) {
        size_t& sent_bytes = sent_bytes_[index];
        if (so_far.size() <= sent_bytes) return;
        if (!options_.on_text(options_.user, first_index_ + index, so_far.c_str() + sent_bytes)) {
            throw Error(UNITY_CANCELLED, "on_text gave up");
        }
        sent_bytes = so_far.size();
    }

  private:
    const unity_options& options_;
    const size_t first_index_;
    std::vector<size_t> sent_bytes_;
};

}  // namespace unity
