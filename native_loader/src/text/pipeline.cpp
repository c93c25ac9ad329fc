#include "text/pipeline.h"

#include <algorithm>
#include <charconv>

#include "base/unicode.h"
#include "text/tokenizer.h"

namespace unity {
namespace {

// Far above any real tokenizer's. They bound the work that a file can ask for on each character.
constexpr size_t max_normalizers = 64;
constexpr size_t max_growth = 64;

bool is_whole_word(std::u32string_view text, size_t start, size_t end) {
    const bool continues_word = start > 0 && is_word_character(text[start - 1]);
    const bool is_continued = end < text.size() && is_word_character(text[end]);
    return !continues_word && !is_continued;
}

}  // namespace

Pipeline::Pipeline(std::string_view description, size_t vocabulary_size)
    : vocabulary_size_(vocabulary_size), first_spare_row_(vocabulary_size) {
    Cursor cursor(description);
    const auto field = [&] {
        constexpr const char* what = "the tokenizer's pipeline";
        return cursor.take(cursor.read<uint32_t>(what), what);
    };
    while (cursor.remaining()) read_step({field(), field(), field()});
}

void Pipeline::read_step(const PipelineStep& step) {
    const std::vector<std::string_view> words = unity::split(step.argument, ' ');
    const auto has = [&](std::string_view word) {
        return std::find(words.begin(), words.end(), word) != words.end();
    };
    if (Normalizer normalizer = make_normalizer(step)) {
        if (normalizers_.size() == max_normalizers) {
            bad_file("the file's tokenizer has over ", max_normalizers, " normalizers");
        }
        normalizers_.push_back(std::move(normalizer));
    } else if (step.name == "added") {
        add({parse_id(words[0]), to_code_points(step.text), has("special"), has("control"),
             has("normalized"), has("single_word"), has("lstrip"), has("rstrip")});
    } else if (step.name == "leading_space") {
        leading_space = has("first") ? LeadingSpace::first : LeadingSpace::always;
    } else if (step.name == "split_at_whitespace") {
        splits_at_whitespace = true;
    } else if (step.name == "split_at_word_markers") {
        splits_at_word_markers = true;
    } else if (step.name == "drop_leading_space") {
        decodes_leading_space = false;
    } else if (step.name == "start_token") {
        start_token = parse_id(step.argument);
    } else if (step.name == "first_spare_row") {
        first_spare_row_ = parse_id(step.argument);
    } else {
        bad_file("the file's tokenizer has the step '", repair_utf8(step.name.substr(0, 40)),
                 "', which this release cannot run; upgrade unity-ggml");
    }
}

int32_t Pipeline::parse_id(std::string_view digits) const {
    size_t id = vocabulary_size_;
    std::from_chars(digits.data(), digits.data() + digits.size(), id);
    if (id >= vocabulary_size_) damaged("its tokenizer names no such token");
    return id;
}

void Pipeline::add(AddedToken token) {
    if (token.is_normalized) {
        const std::u32string normalized = normalize(token.content);
        token.was_respelled = normalized != token.content;
        token.content = normalized;
    }
    (token.is_normalized ? in_normalized_text_ : in_plain_text_).add(token.content, token.id);
    added_[token.id] = std::move(token);
}

const AddedToken* Pipeline::added(int32_t id) const {
    const auto found = added_.find(id);
    return found == added_.end() ? nullptr : &found->second;
}

bool Pipeline::is_silent(int32_t id) const {
    return size_t(id) >= first_spare_row_ || (added(id) && added(id)->is_special);
}

std::u32string Pipeline::normalize(std::u32string text) const {
    const size_t max_size = max_growth * text.size();
    for (const Normalizer& normalizer : normalizers_) {
        text = normalizer(text);
        if (text.size() > max_size) {
            bad_file("the file's tokenizer makes a text over ", max_growth, " times as long");
        }
    }
    return text;
}

std::vector<Stretch> Pipeline::split(std::string_view text, bool finds_control_tokens) const {
    std::vector<Stretch> stretches;
    const Stretch whole{std::nullopt, to_code_points(text), true};
    for (Stretch& outer : split_at(in_plain_text_, whole, finds_control_tokens)) {
        if (outer.token) {
            stretches.push_back(std::move(outer));
            continue;
        }
        outer.text = normalize(std::move(outer.text));
        for (Stretch& inner : split_at(in_normalized_text_, outer, finds_control_tokens)) {
            stretches.push_back(std::move(inner));
        }
    }
    return stretches;
}

// No stretch of text in the result is empty.
std::vector<Stretch> Pipeline::split_at(const AddedIds& ids, const Stretch& whole,
                                        bool finds_control_tokens) const {
    const std::u32string_view text = whole.text;
    std::vector<Stretch> stretches;
    size_t done = 0;
    const auto add_text_up_to = [&](size_t end) {
        if (end <= done) return;
        const bool is_first = whole.is_first && done == 0;
        stretches.push_back(
            {std::nullopt, std::u32string(text.substr(done, end - done)), is_first});
    };
    for (size_t next = 0; next < text.size();) {
        const auto [id, length] = ids.match(text.substr(next));
        size_t start = next;
        next += std::max<size_t>(1, length);
        if (!id) continue;
        const AddedToken& token = added_.at(*id);
        if (token.is_control && !finds_control_tokens) continue;
        if (token.is_single_word && !is_whole_word(text, start, next)) continue;

        while (token.strips_left && start > done && is_space(text[start - 1])) --start;
        add_text_up_to(start);
        stretches.push_back({token.id, {}});
        done = token.strips_right ? std::max(done, next) : next;
        while (token.strips_right && done < text.size() && is_space(text[done])) ++done;
    }
    add_text_up_to(text.size());
    return stretches;
}

}  // namespace unity
