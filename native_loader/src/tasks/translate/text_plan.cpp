#include "tasks/translate/text_plan.h"

#include <algorithm>
#include <utility>

#include "base/unicode.h"
#include "tasks/translate/lost_sentences.h"
#include "text/ordinary_case.h"
#include "text/spelling.h"
#include "text/unreadable.h"
#include "text/word_matching.h"

namespace unity {
namespace {

bool has_letters(View text) {
    return std::any_of(text.begin(), text.end(), is_letter);
}

// Returns the text without its direction marks and word joiners, which would not suit another
// script. Those inside a mark, such as code, stay.
std::string visible(View text) {
    std::u32string kept;
    size_t done = 0;
    const auto copy_visible_up_to = [&](size_t end) {
        std::remove_copy_if(text.begin() + done, text.begin() + end, std::back_inserter(kept),
                            is_invisible);
    };
    for (const Mark& mark : find_marks(text)) {
        copy_visible_up_to(mark.start);
        kept += part(text, {mark.start, mark.end});
        done = mark.end;
    }
    copy_visible_up_to(text.size());
    return to_utf8(kept);
}

// Whether the model's output for this sentence must be changed or checked.
bool needs_more(const Sentence& sentence) {
    return !sentence.marks.empty() || sentence.as_written != sentence.plain ||
           parts_between_stops(sentence.plain).size() > 1;
}

}  // namespace

TextPlan::TextPlan(const TextSetting& setting, std::string_view given_text,
                   std::set<size_t> given_ends)
    : text(given_text),
      ends(std::move(given_ends)),
      setting_(setting),
      tokenizer_(*setting.lexicon.tokenizer) {
    const Direction& direction = setting.direction;
    if (direction.target) translation.language = direction.target->code;
    if (direction.source) translation.source_language = direction.source->code;
    if (setting.options.speak) translation.speech.emplace();
    const std::u32string characters = to_code_points(text);
    if (setting.options.raw) {
        add_job(std::string(text), tokenizer_.encode(text));
        return;
    }
    if (std::all_of(characters.begin(), characters.end(), is_space)) return;

    if (setting.is_prompt() || !setting.lexicon.is_sentence_level) {
        add_whole(characters);
    } else {
        add_sentences(characters);
    }
    if (const std::string warning = unknown_.warning(); !warning.empty()) {
        translation.warnings.push_back(warning);
    }
}

void TextPlan::add_whole(const std::u32string& characters) {
    unknown_.note_misread(tokenizer_, characters);
    add_job(std::string(text),
            encode_sentence(setting_.lexicon, with_whole_words(characters), unknown_));
}

void TextPlan::add_sentences(std::u32string characters) {
    std::string_view language;
    if (setting_.direction.source) language = setting_.direction.source->full_code;
    if (has_letters(characters)) characters = with_whole_words(characters);
    glossed_ = setting_.glossary.apply(std::move(characters), language);
    const View written = glossed_.text;
    const std::u32string recased = in_ordinary_case(written, glossed_.marks, language, tokenizer_);
    const Unreadable unreadable = find_unreadable(recased, glossed_.marks, language, tokenizer_);
    for (const View word : unreadable.untranslated) {
        unknown_.note(tokenizer_, to_utf8(word));
        unknown_.note_misread(tokenizer_, word);
    }

    const auto fits = [&](const Sentence& sentence) {
        if (!needs_more(sentence)) return true;  // It is cut more exactly, between its tokens.
        UnknownCharacters ignored;
        const Tokens tokens =
            encode_sentence(setting_.lexicon, StandIns(sentence).model_input(), ignored);
        return static_cast<int64_t>(tokens.size()) <= setting_.sentence_limit;
    };
    const Layout layout = lay_out({written, recased, unreadable.marks, language, ends}, fits);
    const auto is_language = [](const Sentence& each) { return has_letters(each.plain); };
    if (std::none_of(layout.sentences.begin(), layout.sentences.end(), is_language)) {
        std::u32string numbers;
        for (const Sentence& sentence : layout.sentences) numbers += sentence.plain + U' ';
        return add_unchanged(written, has_letters(written) ? View(numbers) : written);
    }

    if (const char* prefix = setting_.options.prefix) {
        unknown_.note(*setting_.lexicon.target_tokenizer, prefix);
    }
    for (size_t i = 0; i < layout.sentences.size(); ++i) {
        const size_t first_segment = translation.segments.size();
        add_sentence(layout.sentences[i]);
        set_lead(translation.segments[first_segment], i ? &layout.sentences[i - 1] : nullptr,
                 layout.sentences[i]);
    }
    translation.ending = visible(layout.ending);
}

// What lay between two sentences stays, except that languages differ in putting a space there.
void TextPlan::set_lead(Segment& segment, const Sentence* previous,
                        const Sentence& sentence) const {
    const std::string left = visible(sentence.after_previous), right = visible(sentence.before);
    const bool is_prose = previous && has_letters(previous->plain) && has_letters(sentence.plain);
    if (is_prose && (left + right == " " || (left + right).empty())) {
        segment.separator = space();
        return;
    }
    const bool needs_space = sentence.touches_previous && is_unspaced(previous->plain.back());
    segment.lead = left + (needs_space ? space() : "") + right;
}

std::string TextPlan::space() const {
    const Language* target = setting_.direction.target;
    return !target || uses_spaces(target->code) ? " " : "";
}

void TextPlan::add_sentence(const Sentence& sentence) {
    if (!has_letters(sentence.plain)) return add_unchanged(sentence.source, sentence.plain);
    const Lexicon& lexicon = setting_.lexicon;
    const std::string source = to_utf8(glossed_.original_of(sentence.source));
    if (needs_more(sentence)) {
        const PreparedSentence& prepared = prepared_.emplace_back(sentence);
        add_job(source, encode_sentence(lexicon, prepared.stand_ins.model_input(), unknown_));
        jobs.back().prepared = &prepared;
        return;
    }
    const Tokens tokens = encode_sentence(lexicon, sentence.plain, unknown_);
    const std::vector<Tokens> parts = cut_to_fit(tokenizer_, tokens, setting_.sentence_limit);
    if (parts.size() == 1) return add_job(source, tokens);
    for (const Tokens& each : parts) {
        add_job(tokenizer_.decode(each), each);
        if (&each != &parts[0]) translation.segments.back().separator = space();
    }
}

// A number needs no translating, but is said in the target language.
void TextPlan::add_unchanged(View copied, View spoken) {
    const Hypothesis unchanged{{}, {}, 0, UNITY_STOP_NO_INPUT};
    add_segment(to_utf8(glossed_.original_of(copied)))
        .outputs.push_back({unchanged, to_utf8(copied), {}});
    if (!setting_.options.speak) return;
    if (is_one_of(word_slot, spoken)) translation.has_unspoken_words = true;
    if (std::none_of(spoken.begin(), spoken.end(), is_number)) return;
    std::u32string number(spoken);
    std::replace(number.begin(), number.end(), word_slot, U' ');
    const Tokens tokens = tokenizer_.encode(to_utf8(number));
    for (const Tokens& each : cut_to_fit(tokenizer_, tokens, setting_.sentence_limit)) {
        jobs.push_back({0, {each, false}, nullptr, true});
    }
}

Segment& TextPlan::add_segment(std::string source) {
    Segment& segment = translation.segments.emplace_back();
    segment.source = std::move(source);
    segment.language = translation.language;
    return segment;
}

void TextPlan::add_job(std::string source, Tokens tokens) {
    const int64_t size =
        setting_.lexicon.source_sequence({}, setting_.direction).size() + tokens.size();
    const int64_t limit = setting_.max_seq_len;
    if (const int64_t excess = size - limit; excess > 0) {
        const bool can_cut = excess <= static_cast<int64_t>(tokens.size());
        check_length("a text", size, limit, setting_.options.truncate && can_cut);
        tokens.resize(tokens.size() - excess);
        translation.warnings.push_back(
            concat("only the first ", limit, " of ", size, " tokens were read"));
    }
    const bool is_first = !std::exchange(has_job_, true);
    const bool takes_prefix = is_first && setting_.options.prefix;
    jobs.push_back({translation.segments.size(), {std::move(tokens), takes_prefix}});
    add_segment(std::move(source));
}

}  // namespace unity
