#include "tasks/speak/languages.h"

#include <algorithm>

#include "layers/units.h"
#include "tasks/speak/settings.h"

namespace unity {
namespace {

// What users call each part, and a layer that it has.
constexpr std::pair<const char*, const char*> part_layers[] = {{"speech", "speech_encoder"},
                                                               {"text_encoder", "text_encoder"},
                                                               {"text_decoder", "text_decoder"},
                                                               {"t2u", "t2u_model.decoder"},
                                                               {"vocoder", "vocoder.hifi_gan"}};

constexpr const char* how_to_add =
    "`unity-ggml convert FILE --vocoder SOURCE` adds a vocoder to a SeamlessM4T file";

[[noreturn]] void refuse_for_lack_of(const Network& model, const char* missing,
                                     const char* advice) {
    std::string present;
    for (const auto& [part, layer] : part_layers) {
        if (model.find<Layer>(layer) || model.is_carried(layer)) {
            present += concat(present.empty() ? "" : ", ", part);
        }
    }
    bad_input("this file cannot speak: it has no ", missing, " (its parts are ",
              present.empty() ? "incomplete" : present, "); ", advice);
}

// Returns the name of the table that the file's unit model needs in order to run.
const char* needed_table(const Network& model) {
    return model.find<NarFrontend>("t2u_model.decoder_frontend") ? "characters" : "languages";
}

bool has_every_part(const Network& model) {
    return model.find<Layer>("text_decoder") && model.find<Layer>("t2u_model.decoder") &&
           model.find<Layer>("vocoder.hifi_gan");
}

}  // namespace

std::vector<const Language*> spoken_languages(const Network& model, const Lexicon& lexicon) {
    const Settings units(model.file(), "t2u_model");
    if (!has_every_part(model) || !units.has(needed_table(model))) return {};
    const Table of_units = units.table("languages");
    const Table of_vocoder = Settings(model.file(), "vocoder").table("languages");
    std::vector<const Language*> spoken;
    for (const Language& language : lexicon.languages.all()) {
        const bool has_units = of_units.entries.empty() || of_units.find(language.code);
        if (has_units && of_vocoder.find(language.code)) spoken.push_back(&language);
    }
    return spoken;
}

void check_has_vocoder(const Network& model) {
    if (!model.find<Layer>("vocoder.hifi_gan")) refuse_for_lack_of(model, "vocoder", how_to_add);
}

const Language& checked_spoken(const Engine& engine, const Language* language) {
    const Network& model = engine.model;
    check_has_vocoder(model);
    if (!has_every_part(model)) {
        refuse_for_lack_of(model, "text-to-unit model", "convert it with t2u among its --parts");
    }
    if (!Settings(model.file(), "t2u_model").has(needed_table(model))) {
        bad_input("this file cannot speak: its text-to-unit model has no table of ",
                  needed_table(model), ", as its source had none");
    }
    const std::vector<const Language*> spoken = spoken_languages(model, engine.lexicon);
    if (std::count(spoken.begin(), spoken.end(), language)) return *language;
    std::string listed;
    for (const Language* each : spoken) listed += concat(listed.empty() ? "" : ", ", each->code);
    bad_input(language ? "this file cannot speak " + language->code : "speaking needs a language",
              "; it speaks ", listed.empty() ? "none, as its parts have none in common" : listed);
}

std::string vocoder_language(const Network& model, const Lexicon* lexicon, const char* query) {
    const Table own = Settings(model.file(), "vocoder").table("languages");
    std::string code = query;
    if (!own.find(code) && lexicon) code = lexicon->languages.resolve(code).code;
    if (own.find(code)) return code;
    std::string listed;
    for (const auto& [each, id] : own.entries) listed += concat(listed.empty() ? "" : ", ", each);
    bad_input("this file's vocoder cannot speak ", code, "; it speaks ",
              listed.empty() ? "none, as its source named no languages" : listed);
}

}  // namespace unity
