#include "api/handles.h"
#include "tasks/speak/languages.h"

using namespace unity;

namespace {

// Returns the model's lexicon, or null for a file that has only a vocoder.
const Lexicon* lexicon_if_any(const LoadedModel& loaded) {
    return loaded.model.file().vocabulary.pieces.empty() ? nullptr : &loaded.lexicon();
}

}  // namespace

unity_status unity_model_spoken_language(const unity_model* model, size_t index,
                                         const char** code) {
    return guarded([&] {
        *required(code, "code") = nullptr;
        const LoadedModel& loaded = *required(model, "model")->loaded;
        if (const Lexicon* lexicon = lexicon_if_any(loaded)) {
            const std::vector<const Language*> spoken = spoken_languages(loaded.model, *lexicon);
            if (index < spoken.size()) *code = spoken[index]->code.c_str();
        }
    });
}

unity_status unity_vocode(unity_context* context, const int32_t* units, size_t num_units,
                          const char* language, int32_t speaker, const float** samples,
                          size_t* num_samples) {
    return guarded([&] {
        const auto claimed = claim(context, "context");
        required(samples, "samples");
        required(num_samples, "num_samples");
        if (num_units) required(units, "units");
        const LoadedModel& loaded = *context->loaded;
        check_has_vocoder(loaded.model);
        const Vocoder vocoder(loaded.model);
        const std::string code =
            vocoder_language(loaded.model, lexicon_if_any(loaded), required(language, "language"));

        std::vector<float>& sound = context->output_samples;
        sound = {};
        const auto append = [&](const std::vector<float>& more) {
            sound.insert(sound.end(), more.begin(), more.end());
        };
        vocoder.vocode(*context->executor, {units, units + num_units}, vocoder.voice(code, speaker),
                       append);
        *samples = sound.data();
        *num_samples = sound.size();
    });
}
