#include "api/result.h"
#include "tasks/speak/languages.h"
#include "tasks/speak/vocoder.h"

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
                          const char* language, int32_t speaker, unity_result** result) {
    return with_result(context, result, [&](unity_result& made, const LoadedModel& loaded) {
        if (num_units) required(units, "units");
        check_has_vocoder(loaded.model);
        const Vocoder vocoder(loaded.model);
        const std::string code =
            vocoder_language(loaded.model, lexicon_if_any(loaded), required(language, "language"));

        Speech& speech = made.keep(Speech());
        speech.units.assign(units, units + num_units);
        const auto append = [&](const std::vector<float>& more) {
            speech.samples.insert(speech.samples.end(), more.begin(), more.end());
        };
        vocoder.vocode(*context->executor, speech.units, vocoder.voice(code, speaker), append);
        made.add(made.view_of(speech));
    });
}
