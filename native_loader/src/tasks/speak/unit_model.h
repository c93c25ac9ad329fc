// Turns the text decoder's output into units.
#pragma once

#include <memory>

#include "tasks/decoder_scorer.h"
#include "tasks/engine.h"

namespace unity {

class UnitModel {
  public:
    struct Result {
        Tokens tokens;  // These are of its own vocabulary, which has control symbols too.
        bool is_cut;
    };

    // Returns the file's unit model. That of SeamlessM4T v1 searches, and that of v2 does not.
    static std::unique_ptr<UnitModel> open(const Engine& engine, const unity_options& options,
                                           const std::string& language);
    virtual ~UnitModel() = default;

    // Returns the units for the translation `text`, which starts with its prefix. `source` is the
    // output of the unit model's encoder for that text.
    virtual Result run(Executor& executor, Encoded source, const Tokens& text) const = 0;
};

}  // namespace unity
