// The results of a translation, as `unity.h` describes them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "search/beam_search.h"
#include "tasks/speak/speaker.h"

namespace unity {

struct Word {
    std::string text;
    float confidence;
    double start_seconds = 0;
    double end_seconds = 0;
};

// Returns the word that `count` tokens spell, without times. Mere spaces are no word.
std::optional<Word> word_of(std::string text, const float* log_probs, size_t count);
std::string without_outer_spaces(std::string text);

struct Output {
    Hypothesis hypothesis;
    std::string text;
    std::vector<Word> words;
    bool has_hole = false;  // Whether the model wanted a character that it cannot write.
};

struct LanguageScore {
    std::string language;
    float probability;
};

struct Segment {
    std::string source;
    double start_seconds = 0;
    double end_seconds = 0;
    std::string language;
    std::vector<Output> outputs;  // Best first, and never empty.
    std::string separator;  // Goes between earlier text and this segment's, if neither is empty.
    std::string lead = {};  // What stood before it in the source. It is copied as it was.
    float no_speech_probability = 0;

    // Adds the best output to the text of the segments before it.
    void append_to(std::string& text) const;
};

struct Translation {
    std::string text;
    float score = 0;
    unity_stop_reason stop_reason = UNITY_STOP_NO_INPUT;
    std::string language;
    std::string source_language;
    std::vector<LanguageScore> language_scores;
    std::vector<Segment> segments;
    std::string ending;  // What stood after the last segment in the source.
    std::vector<std::string> warnings;
    std::vector<std::string> restored;  // Marks that were put back at a guessed place.
    bool may_lack_sentence = false;
    std::optional<Speech> speech;
    bool has_unspoken_words = false;  // Whether the speech lacks marks that are words.

    // Ranks the `language_scores` of speech, and sets the two languages. Either may be null.
    void set_languages(const Language* source, const Language* target);
    // Sets the text, score and stop reason from the segments', and warns of any that were cut.
    void join_segments();
};

}  // namespace unity
