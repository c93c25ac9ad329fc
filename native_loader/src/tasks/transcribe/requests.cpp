#include "tasks/transcribe/requests.h"

#include <algorithm>

namespace unity {
namespace {

// Each further search for a window's text is this much hotter.
constexpr float hotter = 0.4f;

// Returns the tokens of a user's text, which is written as if a space came before it.
Tokens tokens_of(const char* text, const Tokenizer& tokenizer) {
    const std::string trimmed = without_outer_spaces(text ? text : "");
    return trimmed.empty() ? Tokens{} : tokenizer.encode(" " + trimmed);
}

const unity_options& checked_for_windows(const Network& model, const unity_options& options) {
    check_recording_options(model, options);
    check_range("temperature", options.temperature, 0.f, 2.f);
    if (options.speak) bad_input("this model cannot speak");
    return options;
}

}  // namespace

Requests::Requests(const Engine& engine, const unity_options& given)
    : lexicon_(engine.lexicon),
      search_(engine, checked_for_windows(engine.model, given)),
      listening_options_(options()),
      direction_(lexicon_.spoken_direction(given.src_lang, given.tgt_lang)),
      prefix_(tokens_of(given.prefix, *lexicon_.target_tokenizer)) {
    if (lexicon_.languages.all().empty()) bad_file("the file's vocabulary has no languages");
    listening_options_.beam_size = listening_options_.n_best = listening_options_.max_length = 1;
    listening_options_.min_length = 0;
    set_context(tokens_of(given.prompt, *lexicon_.target_tokenizer));
    start_size_ =
        context_.size() + lexicon_.spoken_start(lexicon_.languages.all()[0], direction_).size();
    check_room_after(start_size_ + prefix_.size(), options());
}

void Requests::set_context(Tokens prompt) {
    if (prompt.empty()) return;
    if (lexicon_.marker("context") < 0) bad_input("this model takes no prompt");
    // Whisper was trained to read at most half as much as it can hold.
    const size_t most = std::max(1, options().max_seq_len / 2 - 1);
    if (prompt.size() > most) {
        warnings_.push_back(concat("the prompt has ", prompt.size(), " tokens, and only its last ",
                                   most, " were read"));
        prompt.erase(prompt.begin(), prompt.end() - most);
    }
    context_ = {lexicon_.marker("context")};
    context_.insert(context_.end(), prompt.begin(), prompt.end());
}

SearchRequest Requests::for_listening() const {
    const std::vector<Language>& languages = lexicon_.languages.all();
    Prompt prompt;
    prompt.prefix = {lexicon_.spoken_start(languages[0], direction_)[0]};
    for (const Language& each : languages) prompt.choices.push_back(std::max(0, each.token));
    prompt.choices.push_back(std::max(0, lexicon_.marker("no_speech")));
    static const SpecialTokens any_token{0, -1, -1};
    return {prompt, any_token, listening_options_};
}

SearchRequest Requests::for_text(const Window& window, bool is_first) const {
    Prompt prompt;
    const auto add = [&](const Tokens& tokens) {
        prompt.prefix.insert(prompt.prefix.end(), tokens.begin(), tokens.end());
    };
    add(context_);
    add(lexicon_.spoken_start(*window.language, direction_));
    prompt.text_start = start_size_;
    if (is_first) add(prefix_);
    prompt.given_length = prompt.prefix.size();
    prompt.source_length = window.encoded.time;
    prompt.ban = search_.ban().size() ? &search_.ban() : nullptr;
    prompt.temperature = options().temperature + hotter * (window.num_searches - 1);
    prompt.seed = window.num_searches;
    return {prompt, options().raw ? lexicon_.special : lexicon_.for_text_alone(), options()};
}

}  // namespace unity
