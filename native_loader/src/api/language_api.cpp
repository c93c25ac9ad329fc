#include "api/handles.h"

using namespace unity;

unity_status unity_model_language(const unity_model* model, size_t index, const char** code) {
    return guarded([&] {
        const auto& languages = required(model, "model")->loaded->lexicon().languages.all();
        *required(code, "code") =
            index < languages.size() ? languages[index].code.c_str() : nullptr;
    });
}

unity_status unity_model_takes_prompts(const unity_model* model, bool* takes_prompts) {
    return guarded([&] {
        *required(takes_prompts, "takes_prompts") =
            required(model, "model")->loaded->lexicon().takes_prompts;
    });
}

unity_status unity_find_language(const char* name, const char* const* codes, size_t num_codes,
                                 const char** code, const char** full_code) {
    return guarded([&] {
        Languages languages = num_codes ? Languages() : Languages::known();
        for (size_t i = 0; i < num_codes; ++i) {
            languages.add(required(required(codes, "codes")[i], "codes[i]"), -1);
        }
        thread_local Language found;
        found = languages.resolve(required(name, "name"));
        *required(code, "code") = found.code.c_str();
        *required(full_code, "full_code") = found.full_code.c_str();
    });
}
