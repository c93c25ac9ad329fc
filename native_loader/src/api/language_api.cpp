#include "api/result.h"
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

unity_status unity_find_language(const char* name, const char* const* codes, size_t num_codes,
                                 unity_result** result) {
    return with_result(result, [&](unity_result& made) {
        Languages::Codes given;
        for (const std::string_view code : views_of(codes, num_codes, "codes"))
            given.emplace_back(code, -1);
        const Languages languages = num_codes ? Languages(given) : Languages::known();
        const Language& found = made.keep(languages.resolve(required(name, "name")));
        made.add(unity_language{found.code.c_str(), found.full_code.c_str()});
    });
}

unity_status unity_split_sentences(const char* text, const char* language, unity_result** result) {
    return with_result(result, [&](unity_result& made) {
        static const Languages known = Languages::known();
        const std::u32string characters = to_code_points(required(text, "text"));
        const std::string code = language ? known.resolve(language).full_code : "";
        const char32_t* previous_end = characters.data();
        size_t offset_bytes = 0;
        for (const std::u32string_view sentence : split_sentences(characters, code)) {
            const std::u32string_view gap(previous_end, sentence.data() - previous_end);
            const size_t start = offset_bytes + to_utf8(gap).size();
            offset_bytes = start + to_utf8(sentence).size();
            made.add(unity_span{start, offset_bytes});
            previous_end = sentence.data() + sentence.size();
        }
    });
}

unity_status unity_tokenize(const unity_model* model, const char* text, const char* src_lang,
                            const char* tgt_lang, unity_result** result) {
    return with_result(result, [&](unity_result& made) {
        const Lexicon& lexicon = required(model, "model")->loaded->lexicon();
        to_code_points(required(text, "text"));  // This throws if the text is not valid UTF-8.
        const Direction direction =
            tgt_lang ? lexicon.direction(src_lang, tgt_lang) : lexicon.for_encoder(src_lang);
        const Tokens& tokens =
            made.keep(lexicon.source_sequence(lexicon.tokenizer->encode(text), direction));
        made.add(unity_text{nullptr, tokens.data(), tokens.size()});
    });
}

unity_status unity_detokenize(const unity_model* model, const int32_t* tokens, size_t num_tokens,
                              unity_result** result) {
    return with_result(result, [&](unity_result& made) {
        const Tokenizer& tokenizer = *required(model, "model")->loaded->lexicon().target_tokenizer;
        if (num_tokens) required(tokens, "tokens");
        const Tokens ids(tokens, tokens + num_tokens);
        const auto last = static_cast<int32_t>(tokenizer.pieces().size() - 1);
        for (const int32_t id : ids) check_range("a token id", id, 0, last);
        made.add(unity_text{made.keep(tokenizer.decode(ids)).c_str(), nullptr, 0});
    });
}
