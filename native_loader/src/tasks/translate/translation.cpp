#include "tasks/translate/translation.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace unity {
namespace {

constexpr size_t max_marks_listed = 5;

std::string restored_warning(const std::vector<std::string>& marks) {
    std::string message = "check the place of what the model lost or moved, and was put back:";
    for (size_t i = 0; i < std::min(marks.size(), max_marks_listed); ++i) message += " " + marks[i];
    if (marks.size() <= max_marks_listed) return message;
    return concat(message, " and ", marks.size() - max_marks_listed, " more");
}

}  // namespace

std::optional<Word> word_of(std::string text, const float* log_probs, size_t count) {
    text = without_outer_spaces(std::move(text));
    if (text.empty()) return std::nullopt;
    const float mean = std::accumulate(log_probs, log_probs + count, 0.f) / count;
    return Word{std::move(text), std::min(1.f, std::exp(mean))};
}

std::string without_outer_spaces(std::string text) {
    text.erase(0, text.find_first_not_of(' '));
    text.erase(text.find_last_not_of(' ') + 1);
    return text;
}

void Segment::append_to(std::string& text) const {
    const std::string& best = outputs[0].text;
    text += lead;
    if (!best.empty()) text += (text.empty() ? "" : separator) + best;
}

void Translation::set_languages(const Language* source, const Language* target) {
    std::stable_sort(language_scores.begin(), language_scores.end(),
                     [](const auto& a, const auto& b) { return a.probability > b.probability; });
    if (source) {
        source_language = source->code;
    } else if (!language_scores.empty()) {
        source_language = language_scores[0].language;
    }
    language = target ? target->code : source_language;
}

void Translation::join_segments() {
    int64_t counts[UNITY_STOP_NO_INPUT + 1] = {};
    double total = 0;
    bool has_hole = false, has_empty_sentence = false;
    for (const Segment& segment : segments) {
        const Output& best = segment.outputs[0];
        segment.append_to(text);
        ++counts[best.hypothesis.stop_reason];
        has_hole |= best.has_hole;
        has_empty_sentence |= !segment.source.empty() && best.text.empty() &&
                              best.hypothesis.stop_reason == UNITY_STOP_EOS;
        total += best.hypothesis.score;
    }
    text += ending;
    score = total / std::max<int64_t>(1, segments.size() - counts[UNITY_STOP_NO_INPUT]);
    // Of the reasons that any segment has, the last in this list wins.
    for (const unity_stop_reason reason :
         {UNITY_STOP_EOS, UNITY_STOP_REPETITION, UNITY_STOP_LENGTH}) {
        if (counts[reason]) stop_reason = reason;
    }
    if (counts[UNITY_STOP_LENGTH]) warnings.push_back("the output was cut by the length limit");
    if (counts[UNITY_STOP_REPETITION]) warnings.push_back("the output was stopped for repetition");
    if (!restored.empty()) warnings.push_back(restored_warning(restored));
    if (has_hole) warnings.push_back("the output lacks characters that the model cannot spell");
    if (has_empty_sentence) warnings.push_back("the model wrote nothing for a sentence");
    if (may_lack_sentence) warnings.push_back("the output may lack a sentence");
    if (has_unspoken_words) {
        warnings.push_back(
            "the speech leaves out addresses, placeholders or words that the model cannot spell");
    }
    if (speech && speech->is_cut) warnings.push_back("the speech was cut by the length limit");
    if (speech && speech->num_dropped) {
        warnings.push_back(concat("the speech leaves out ", speech->num_dropped,
                                  " symbols that the vocoder has no sound for"));
    }
}

}  // namespace unity
