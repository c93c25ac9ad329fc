#include "tasks/translate/translator.h"

#include <algorithm>

#include "base/unicode.h"
#include "tasks/translate/holes.h"

namespace unity {

TextSearch::TextSearch(const Engine& engine, const unity_options& options)
    : lexicon_(engine.lexicon),
      executor_(engine.executor),
      options_(options),
      decoder_{engine.model.needed<EmbeddingFrontend>("text_decoder_frontend", "translate"),
               engine.model.needed<Stack>("text_decoder", "translate"),
               engine.model.needed<Linear>("final_proj", "translate")},
      ban_(options.ban, *engine.lexicon.target_tokenizer) {
    check_search_options(options);
    if ((options.prompt || options.temperature) && !hears_windows(engine.model)) {
        bad_input("this model takes no ", options.prompt ? "prompt" : "temperature",
                  "; that is for models such as Whisper");
    }
    if (options.prefix) ban_.check(to_code_points(options.prefix), "the prefix");
    if (!decoder_.fits(engine.lexicon.target_tokenizer->pieces().size())) {
        bad_file("the file's decoder does not fit its embedding, output or vocabulary");
    }
    const auto longest = static_cast<int32_t>(decoder_.frontend.max_seq_len());
    options_.max_seq_len = options.max_seq_len ? std::min(options.max_seq_len, longest) : longest;
}

Tokens TextSearch::prefix(const int32_t* language, bool is_first) const {
    Tokens tokens = lexicon_.target_start(language);
    if (is_first && options_.prefix) {
        const Tokens given = lexicon_.target_tokenizer->encode(options_.prefix);
        tokens.insert(tokens.end(), given.begin(), given.end());
    }
    return tokens;
}

Prompt TextSearch::prompt(const int32_t* language, bool is_first, const Encoded& source) const {
    const int64_t given_length = lexicon_.is_language_given ? 2 : 1;
    return {prefix(language, is_first),   source.time, 0, {}, given_length,
            ban_.size() ? &ban_ : nullptr};
}

void TextSearch::check_room() const {
    check_room_after(prefix(&Prompt::best_choice, true).size(), options_);
}

SearchResult TextSearch::run(const Encoded& source, const Prompt& prompt) const {
    DecoderScorer scorer = new_scorer(executor_);
    scorer.add(source);
    SearchResult result = std::move(beam_search(scorer, {prompt}, lexicon_.special, options_)[0]);
    if (prompt.seeks_other_wording || !has_hole(result)) return result;
    const SearchResult second =
        run(source, prompt_for_other_wording(prompt, result.hypotheses[0], lexicon_));
    return with_other_wording(std::move(result), second, lexicon_);
}

bool TextSearch::has_hole(const SearchResult& result) const {
    const Tokens& tokens = result.hypotheses[0].tokens;
    return !options_.raw &&
           std::count(tokens.begin() + result.prefix_size, tokens.end(), lexicon_.special.unk);
}

std::string TextSearch::decode(const Tokens& tokens) const {
    return options_.raw ? lexicon_.target_tokenizer->decode(tokens)
                        : decode_with_holes(lexicon_, tokens);
}

std::vector<Output> TextSearch::outputs(SearchResult result) const {
    std::vector<Output> best;
    for (Hypothesis& hypothesis : result.hypotheses) {
        if (static_cast<int32_t>(best.size()) == options_.n_best) break;
        Output& output = best.emplace_back();
        // The first token is left out, because MADLAD starts each target with <unk>.
        const Tokens written(hypothesis.tokens.begin() + 1, hypothesis.tokens.end());
        output.text = decode(written);
        output.words = words(hypothesis);
        // In raw mode the prefix is decoded as the rest is, so its unknown letters are lost too.
        const auto chosen = written.begin() + (options_.raw ? 0 : result.prefix_size - 1);
        if (std::count(written.begin(), chosen, lexicon_.special.unk)) spell_prefix(output);
        // Byte fallback writes the same sign for bytes that spell no character.
        output.has_hole = std::count(chosen, written.end(), lexicon_.special.unk) ||
                          output.text.find(to_utf8({&hole, 1})) != std::string::npos;
        output.hypothesis = std::move(hypothesis);
    }
    return best;
}

// The holes that the user's prefix leaves are the first ones, and their letters are known.
void TextSearch::spell_prefix(Output& output) const {
    if (!options_.prefix) return;
    auto word = output.words.begin();
    for (const std::string& letters : lexicon_.target_tokenizer->unknown_parts(options_.prefix)) {
        fill_first_hole(output.text, letters);
        while (word != output.words.end() && !fill_first_hole(word->text, letters)) ++word;
    }
}

std::vector<Word> TextSearch::words(const Hypothesis& hypothesis) const {
    const Tokens& tokens = hypothesis.tokens;
    // The words lie between the tokens that start every target and the EOS.
    const size_t first = lexicon_.target_start_size();
    const size_t size = tokens.back() == lexicon_.special.eos ? tokens.size() - 1 : tokens.size();
    const Tokenizer& tokenizer = *lexicon_.target_tokenizer;
    std::vector<Word> found;
    for (size_t start = first, end; start < size; start = end) {
        end = start + 1;
        while (end < size && !tokenizer.starts_word(tokens[end])) ++end;
        const std::string text = decode({tokens.begin() + start, tokens.begin() + end});
        if (const auto word = word_of(text, &hypothesis.step_scores[start], end - start)) {
            found.push_back(*word);
        }
    }
    return found;
}

}  // namespace unity
