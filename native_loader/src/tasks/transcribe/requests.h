#pragma once

#include "tasks/transcribe/window.h"
#include "tasks/translate/translator.h"

namespace unity {

// What a search is given.
struct SearchRequest {
    Prompt prompt;
    const SpecialTokens& special;
    const unity_options& options;
};

// Turns a recording's options into what is asked of the model for each of its windows.
class Requests {
  public:
    // Throws if the options are wrong.
    Requests(const Engine& engine, const unity_options& options);

    // Asks for one step, whose `choice_log_probs` are each language's and then that of no speech.
    SearchRequest for_listening() const;
    // Asks for the window's text, which starts with the user's prefix if `is_first`.
    SearchRequest for_text(const Window& window, bool is_first) const;

    const unity_options& options() const { return search_.options(); }
    const Direction& direction() const { return direction_; }
    const std::vector<std::string>& warnings() const { return warnings_; }
    // How many tokens of a hypothesis are the user's prompt, and how many come before its text.
    size_t context_size() const { return context_.size(); }
    size_t start_size() const { return start_size_; }
    // The most tokens that the decoder can hold, whatever the options.
    size_t model_length() const { return search_.decoder().frontend.max_seq_len(); }

  private:
    void set_context(Tokens prompt);

    const Lexicon& lexicon_;
    const TextSearch search_;
    unity_options listening_options_;
    Direction direction_;
    Tokens context_;  // What stands before each target.
    Tokens prefix_;
    size_t start_size_;
    std::vector<std::string> warnings_;
};

}  // namespace unity
