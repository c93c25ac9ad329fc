// The text decoder's output to units.
#pragma once

#include <memory>

#include "model/network.h"
#include "tasks/decoder_scorer.h"
#include "tasks/lexicon.h"

namespace unity {

class UnitModel {
  public:
    struct Result {
        Tokens tokens;  // Of its own vocabulary, which has control symbols too.
        bool is_cut;
    };

    // v1's, which searches, or v2's, which does not.
    static std::unique_ptr<UnitModel> open(const Network& model, const Lexicon& lexicon,
                                           const unity_options& options,
                                           const std::string& language);
    virtual ~UnitModel() = default;

    // `source` is its encoder's output for the translation `text`, which starts with its prefix.
    virtual Result run(Executor& executor, Encoded source, const Tokens& text) const = 0;
};

}  // namespace unity
