#include "translate/translator.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "text/unicode.h"

namespace unity {
namespace {

template <class T>
T vocabulary_key(const ModelFile& file, const std::string& key, T fallback) {
    const T* value = file.metadata.get<T>("unity.vocabulary." + key);
    return value ? *value : fallback;
}

SpecialTokens special_tokens(const Tokenizer& tokenizer, const ModelFile& file) {
    if (file.is_language_model) {
        return {tokenizer.find(vocabulary_key<std::string>(file, "end_token", "<|endoftext|>")), -1,
                -1};
    }
    const SpecialTokens found{tokenizer.find("</s>"), tokenizer.find("<pad>"),
                              tokenizer.find("<unk>")};
    if (found.eos < 0) bad_file("the file's vocabulary has no </s>");
    return found;
}

}  // namespace

Lexicon::Lexicon(const ModelFile& file, const StoredVocabulary& vocabulary)
    : tokenizer(Tokenizer::open(vocabulary)),
      target_tokenizer(file.target_vocabulary.pieces.empty()
                           ? tokenizer
                           : Tokenizer::open(file.target_vocabulary)),
      languages(*tokenizer),
      source_special(special_tokens(*tokenizer, file)),
      special(special_tokens(*target_tokenizer, file)),
      // Meta's files name no default, and every published card has English.
      default_language(vocabulary_key<std::string>(file, "default_language", "eng")),
      has_source_language_token(vocabulary_key(file, "source_language_token", true)),
      is_source_language_last(vocabulary_key(file, "source_language_last", false)),
      is_sentence_level(vocabulary_key(file, "sentence_level", true)),
      is_language_model(file.is_language_model) {
    const auto token = [&](const char* key) {
        const auto piece = vocabulary_key<std::string>(file, key, "");
        return piece.empty() ? -1 : tokenizer->find(piece);
    };
    source_start = token("source_start");
    target_start = token("target_start");
    end_of_turn = token("end_of_turn");
    const bool* is_given = file.generation.get<bool>("language_is_given");
    is_language_given = is_given && *is_given && !languages.all().empty();
}

const Language* Lexicon::source_language(const char* requested) const {
    if (requested) return &languages.resolve(requested);
    return languages.all().empty() ? nullptr : &languages.resolve(default_language);
}

Tokens Lexicon::source_sequence(Tokens tokens, const Language* language) const {
    if (const auto start = tokenizer->start_token()) tokens.insert(tokens.begin(), *start);
    if (is_language_model) return tokens;
    tokens.push_back(source_special.eos);
    if (language && has_source_language_token) {
        tokens.insert(is_source_language_last ? tokens.end() : tokens.begin(), language->token);
    }
    if (source_start >= 0) tokens.insert(tokens.begin(), source_start);
    return tokens;
}

Generator::Generator(const Model& model, const Lexicon& lexicon, Executor& executor,
                     const unity_options& options)
    : lexicon_(lexicon),
      executor_(executor),
      options_(options),
      decoder_{needed<EmbeddingFrontend>(model, "text_decoder_frontend", "translate"),
               needed<Stack>(model, "text_decoder", "translate"),
               needed<Linear>(model, "final_proj", "translate")} {
    check_search_options(options);
    if (options.prefix) to_code_points(options.prefix);
    const int64_t size = lexicon.target_tokenizer->pieces().size(), dim = decoder_.stack.input_dim;
    if (decoder_.frontend.embed.num_embeddings() != size ||
        decoder_.final_proj.output_dim != size || decoder_.frontend.output_dim != dim ||
        decoder_.final_proj.input_dim != dim) {
        bad_file("the file's decoder does not fit its embedding, output or vocabulary");
    }
    const auto longest = static_cast<int32_t>(decoder_.frontend.max_seq_len);
    options_.max_seq_len = options.max_seq_len ? std::min(options.max_seq_len, longest) : longest;
}

Tokens Generator::prefix(const int32_t* language, bool is_first) const {
    Tokens tokens = {lexicon_.special.eos};
    if (language) tokens.push_back(*language);
    if (lexicon_.target_start >= 0) tokens.push_back(lexicon_.target_start);
    if (is_first && options_.prefix) {
        const Tokens given = lexicon_.target_tokenizer->encode(options_.prefix);
        tokens.insert(tokens.end(), given.begin(), given.end());
    }
    return tokens;
}

std::vector<SearchResult> Generator::search(Encoded source, std::vector<Prompt> prompts) const {
    if (source.dim != decoder_.stack.input_dim) {
        bad_file("the file's encoder and decoder differ in width");
    }
    for (Prompt& prompt : prompts) prompt.given_length = lexicon_.is_language_given ? 2 : 1;
    DecoderScorer scorer(decoder_, executor_, std::move(source), options_.exact);
    return beam_search(scorer, prompts, lexicon_.special, options_);
}

std::vector<Output> Generator::outputs(SearchResult result) const {
    std::vector<Output> best;
    for (Hypothesis& hypothesis : result.hypotheses) {
        if (static_cast<int32_t>(best.size()) == options_.n_best) break;
        Output& output = best.emplace_back();
        output.text = lexicon_.target_tokenizer->decode(hypothesis.tokens);
        output.words = words(hypothesis);
        const int32_t unk = lexicon_.special.unk;
        output.lacks_unknown =
            std::count(hypothesis.tokens.begin(), hypothesis.tokens.end(), unk) &&
            lexicon_.target_tokenizer->decode({unk}).empty();
        output.hypothesis = std::move(hypothesis);
    }
    return best;
}

std::vector<Word> Generator::words(const Hypothesis& hypothesis) const {
    const Tokens& tokens = hypothesis.tokens;
    const size_t first = 1 + !lexicon_.languages.all().empty() + (lexicon_.target_start >= 0);
    const size_t size = tokens.size() - (tokens.back() == lexicon_.special.eos);
    std::vector<Word> found;
    for (size_t start = first, end; start < size; start = end) {
        for (end = start + 1; end < size && !lexicon_.target_tokenizer->starts_word(tokens[end]);)
            ++end;
        std::string text =
            lexicon_.target_tokenizer->decode({tokens.begin() + start, tokens.begin() + end});
        text.erase(0, text.find_first_not_of(' ')).erase(text.find_last_not_of(' ') + 1);
        const auto scores = hypothesis.step_scores.begin();
        const float mean = std::accumulate(scores + start, scores + end, 0.f) / (end - start);
        if (!text.empty()) found.push_back({std::move(text), std::min(1.f, std::exp(mean))});
    }
    return found;
}

}  // namespace unity
