// Works through the sentences of some texts in their order, and passes each to `on_text` when it is
// final. The translations are the same as without a stream.
#pragma once

#include <string>
#include <vector>

#include "tasks/translate/text_translator.h"

namespace unity {

class TextStream {
  public:
    // The first of the texts has `first_index` in the call's result.
    TextStream(TextTranslator& translator, const unity_options& options, size_t first_index)
        : translator_(translator),
          options_(options),
          first_index_(first_index),
          sent_bytes_(translator.translations.size()) {}

    // Fills in the translator's `translations`, for a batch of the texts.
    void translate(const Texts& texts, const Failures::Batch& batch, Failures& failures);

  private:
    void send_current_jobs(Failures& failures);
    void make_final(TextPlan& plan, const Job& job) const;
    void send(size_t index, const std::string& so_far);

    TextTranslator& translator_;
    const unity_options& options_;
    const size_t first_index_;
    // A batch that runs out of memory is tried again, and must send and speak nothing twice.
    std::vector<size_t> sent_bytes_;
    size_t first_unfinished_ = 0;
};

}  // namespace unity
