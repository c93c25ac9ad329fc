#include "tasks/lexicon.h"

namespace unity {
namespace {

template <class T>
T vocabulary_key(const ModelFile& file, const std::string& key, T fallback) {
    const T* value = file.metadata.get<T>("unity.vocabulary." + key);
    return value ? *value : fallback;
}

SpecialTokens special_tokens(const Tokenizer& tokenizer, const ModelFile& file) {
    if (const auto* end_token = file.metadata.get<std::string>("unity.vocabulary.end_token")) {
        return {tokenizer.find(*end_token), -1, -1};
    }
    const SpecialTokens found{tokenizer.find("</s>"), tokenizer.find("<pad>"),
                              tokenizer.find("<unk>")};
    if (found.eos < 0) bad_file("the file's vocabulary has no </s>");
    return found;
}

Languages languages_of(const Tokenizer& tokenizer) {
    Languages::Codes codes;
    for (size_t token = 0; token < tokenizer.pieces().size(); ++token) {
        const std::string_view code = language_of(tokenizer.pieces()[token]);
        if (!code.empty()) codes.emplace_back(code, token);
    }
    return Languages(codes);
}

Languages languages_of(const std::vector<TaskPrefix>& prefixes) {
    Languages::Codes codes;
    for (const TaskPrefix& prefix : prefixes) {
        if (!prefix.source.empty()) codes.emplace_back(prefix.source, -1);
        codes.emplace_back(prefix.target, -1);
    }
    return Languages(codes, CodeStyle::bcp47);
}

}  // namespace

Lexicon::Lexicon(const ModelFile& file, const StoredVocabulary& vocabulary)
    : tokenizer(Tokenizer::open(vocabulary)),
      target_tokenizer(file.target_vocabulary.pieces.empty()
                           ? tokenizer
                           : Tokenizer::open(file.target_vocabulary)),
      takes_prompts(file.metadata.find("unity.vocabulary.decoder_start")),
      source_special(special_tokens(*tokenizer, file)),
      special(special_tokens(*target_tokenizer, file)),
      // Meta's files name no default, and every published card has English.
      default_language(vocabulary_key<std::string>(file, "default_language", "eng")),
      has_source_language_token(vocabulary_key(file, "source_language_token", true) &&
                                !takes_prompts),
      is_source_language_last(vocabulary_key(file, "source_language_last", false)),
      is_sentence_level(vocabulary_key(file, "sentence_level", true)),
      has_source_eos(!file.metadata.find("unity.vocabulary.end_token")) {
    const auto token = [&](const char* key) {
        const auto piece = vocabulary_key<std::string>(file, key, "");
        return piece.empty() ? -1 : tokenizer->find(piece);
    };
    if (takes_prompts) {
        task_prefixes =
            read_task_prefixes(vocabulary_key<std::string>(file, "task_prefixes", ""), *tokenizer);
    }
    languages = takes_prompts ? languages_of(task_prefixes) : languages_of(*tokenizer);
    if (file.metadata.find("unity.vocabulary.trimmed_to")) languages.mark_as_trimmed();
    decoder_start = takes_prompts ? token("decoder_start") : special.eos;
    if (takes_prompts && decoder_start < 0)
        bad_file("the file's vocabulary lacks the token that starts a target");
    source_start = token("source_start");
    target_start = token("target_start");
    end_of_turn = token("end_of_turn");
    const bool* is_given = file.generation.get<bool>("language_is_given");
    is_language_given = is_given && *is_given && !languages.all().empty();
}

const Language* Lexicon::source_language(const char* requested) const {
    if (requested) return &languages.resolve(requested);
    return has_target_language_token() ? &languages.resolve(default_language) : nullptr;
}

Direction Lexicon::direction(const char* source, const char* target) const {
    Direction found{source_language(source), target ? &languages.resolve(target) : nullptr, {}};
    if (found.source && !found.target) bad_input("translating text needs a target language");
    if (!takes_prompts || !found.target) return found;
    const TaskPrefix& prefix =
        find_task_prefix(task_prefixes, found.source ? found.source->code : "", found.target->code);
    if (!prefix.source.empty()) found.source = &languages.resolve(prefix.source);
    found.task_prefix = tokenizer->encode(prefix.text);
    return found;
}

Tokens Lexicon::source_sequence(Tokens tokens, const Language* language) const {
    if (const auto start = tokenizer->start_token()) tokens.insert(tokens.begin(), *start);
    if (has_source_eos) tokens.push_back(source_special.eos);
    if (language && has_source_language_token && has_source_eos) {
        tokens.insert(is_source_language_last ? tokens.end() : tokens.begin(), language->token);
    }
    if (source_start >= 0) tokens.insert(tokens.begin(), source_start);
    return tokens;
}

}  // namespace unity
