// Says a translation aloud.
#pragma once

#include "tasks/speak/settings.h"
#include "tasks/speak/unit_model.h"
#include "tasks/speak/vocoder.h"

namespace unity {

struct Speech {
    Units units;
    std::vector<float> samples;  // Empty if the caller took them as they came.
    bool is_cut = false;
    int64_t num_dropped = 0;  // How many of the unit model's tokens stood for no sound.
};

class Speaker {
  public:
    // Throws if the file cannot speak `language`, which may be null.
    Speaker(const Engine& engine, const unity_options& options, const Language* language);

    // Adds to `speech` the sound of `text`, which is the decoder's whole output for `source`.
    void speak(const TokenDecoder& decoder, const Encoded& source, const Tokens& text,
               size_t translation, Speech& speech) const;

  private:
    Encoded encode(const TokenDecoder& decoder, const Encoded& source, Tokens text) const;
    Units to_units(const Tokens& tokens) const;

    Executor& executor_;
    const unity_options& options_;
    const Language& language_;
    Vocoder vocoder_;
    Voice voice_;
    std::unique_ptr<UnitModel> unit_model_;
    const Stack* encoder_ = nullptr;
    Settings settings_;
};

}  // namespace unity
