#pragma once

#include <memory>
#include <string>
#include <vector>

#include "audio/segmenter.h"
#include "search/word_ban.h"
#include "tasks/decoder_scorer.h"
#include "tasks/engine.h"
#include "tasks/failures.h"
#include "tasks/translate/translation.h"

namespace unity {

// What text and speech translation share: search with the text decoder, and its results as text.
class TextSearch {
  public:
    TextSearch(const Engine& engine, const unity_options& options);

    // Returns the tokens that an output starts with: the protocol's, and then the user's prefix if
    // `is_first`.
    Tokens prefix(const int32_t* language, bool is_first) const;
    Prompt prompt(const int32_t* language, bool is_first, const Encoded& source) const;

    // Throws if the options leave no room for a translation after its prefix.
    void check_room() const;

    // Searches again, if the first result has a hole.
    SearchResult run(const Encoded& source, const Prompt& prompt) const;
    // These two are for running many searches at once. This object must outlive what they return.
    Searches new_searches() const { return {lexicon_.special, options_}; }
    DecoderScorer new_scorer(Executor& executor) const {
        return {decoder_, executor, options_.exact};
    }

    // Whether the result has a hole, so that a search for another wording should follow.
    bool has_hole(const SearchResult& result) const;

    std::vector<Output> outputs(SearchResult result) const;
    const TokenDecoder& decoder() const { return decoder_; }
    const unity_options& options() const { return options_; }
    const WordBan& ban() const { return ban_; }

  private:
    std::string decode(const Tokens& tokens) const;
    void spell_prefix(Output& output) const;
    std::vector<Word> words(const Hypothesis& hypothesis) const;

    const Lexicon& lexicon_;
    Executor& executor_;
    unity_options options_;
    TokenDecoder decoder_;
    WordBan ban_;
};

// Throws if the options are wrong for any recording.
void check_recording_options(const Network& model, const unity_options& options);
// Returns a reader that throws once the executor is cancelled. Hours of silence would reach no
// graph.
SampleReader unless_cancelled(const SampleReader& read, Executor& executor);

// Checks the options as `translate_speech` does, and returns the direction that they ask for.
Direction speech_direction(const Engine& engine, const unity_options& options);

// Returns all the texts in the first target language, then all in the next, and so on.
std::vector<Translation> translate_text(const Engine& engine, const Texts& texts,
                                        const unity_options& options, Failures& failures);

using OnSegment = std::function<void(const Segment&)>;

Translation translate_speech(const Engine& engine, const SampleReader& read,
                             const unity_options& options, const OnSegment& on_segment);

}  // namespace unity
