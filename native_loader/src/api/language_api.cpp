#include "api/handles.h"
#include "base/unicode.h"
#include "text/sentences.h"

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
        Languages::Codes given;
        for (size_t i = 0; i < num_codes; ++i) {
            given.emplace_back(required(required(codes, "codes")[i], "codes[i]"), -1);
        }
        const Languages languages = num_codes ? Languages(given) : Languages::known();
        thread_local Language found;
        found = languages.resolve(required(name, "name"));
        *required(code, "code") = found.code.c_str();
        *required(full_code, "full_code") = found.full_code.c_str();
    });
}

unity_status unity_split_sentences(const char* text, const char* language, const unity_span** spans,
                                   size_t* num_spans) {
    return guarded([&] {
        static const Languages known = Languages::known();
        const std::u32string characters = to_code_points(required(text, "text"));
        const std::string code = language ? known.resolve(language).full_code : "";
        thread_local std::vector<unity_span> found;
        found.clear();
        const char32_t* previous_end = characters.data();
        size_t offset_bytes = 0;
        for (const std::u32string_view sentence : split_sentences(characters, code)) {
            const std::u32string_view gap(previous_end, sentence.data() - previous_end);
            const size_t start = offset_bytes + to_utf8(gap).size();
            offset_bytes = start + to_utf8(sentence).size();
            found.push_back({start, offset_bytes});
            previous_end = sentence.data() + sentence.size();
        }
        *required(spans, "spans") = found.data();
        *required(num_spans, "num_spans") = found.size();
    });
}
