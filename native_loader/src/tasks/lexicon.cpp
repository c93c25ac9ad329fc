#include "tasks/lexicon.h"

#include <algorithm>
#include <charconv>

namespace unity {
namespace {

enum Slot : int32_t { from_slot = -1, to_slot = -2, task_slot = -3, text_slot = -4 };

constexpr size_t max_pairs_listed = 12;

bool has_item(const Tokens& items, int32_t item) {
    return std::count(items.begin(), items.end(), item);
}

// Returns the parts of a value of the protocol, without empty ones.
std::vector<std::string_view> parts_of(const Config& protocol, const char* key, char separator) {
    const auto* value = protocol.get<std::string>(key);
    if (!value) return {};
    std::vector<std::string_view> parts = split(*value, separator);
    parts.erase(std::remove(parts.begin(), parts.end(), ""), parts.end());
    return parts;
}

std::vector<std::vector<std::string_view>> rows_of(const Config& protocol, const char* key,
                                                   size_t num_fields) {
    std::vector<std::vector<std::string_view>> rows;
    for (const std::string_view line : parts_of(protocol, key, '\n')) {
        if (rows.emplace_back(split(line, '\t')).size() != num_fields) {
            damaged("its protocol's ", key, " cannot be read");
        }
    }
    return rows;
}

int32_t token_from(std::string_view digits, size_t vocabulary_size) {
    size_t id = vocabulary_size;
    const char* end = digits.data() + digits.size();
    if (std::from_chars(digits.data(), end, id).ptr != end || id >= vocabulary_size) {
        damaged("its protocol has a token that its vocabulary lacks");
    }
    return id;
}

// Reads a list of tokens, in which the first `num_slots` of the slots may stand too.
Tokens items_of(const Config& protocol, const char* key, const Tokenizer& tokenizer,
                size_t num_slots = 0) {
    constexpr std::pair<std::string_view, Slot> slots[] = {
        {"to", to_slot}, {"from", from_slot}, {"task", task_slot}, {"text", text_slot}};
    Tokens items;
    for (const std::string_view word : parts_of(protocol, key, ' ')) {
        const auto is_named = [&](const auto& slot) { return slot.first == word; };
        const auto slot = std::find_if(slots, slots + num_slots, is_named);
        const bool is_slot = slot != slots + num_slots;
        items.push_back(is_slot ? slot->second : token_from(word, tokenizer.pieces().size()));
    }
    return items;
}

[[noreturn]] void refuse_target() {
    bad_file("the file's protocol does not say how a target starts and ends");
}

Tokens sorted(Tokens tokens) {
    std::sort(tokens.begin(), tokens.end());
    return tokens;
}

}  // namespace

Lexicon::Lexicon(const ModelFile& file, const StoredVocabulary& vocabulary)
    : tokenizer(Tokenizer::open(vocabulary)),
      target_tokenizer(file.target_vocabulary.pieces.empty()
                           ? tokenizer
                           : Tokenizer::open(file.target_vocabulary)),
      ends(items_of(file.protocol, "ends", *target_tokenizer)),
      special{ends.empty() ? -1 : ends[0],
              target_tokenizer->find("<pad>"),
              target_tokenizer->find("<unk>"),
              sorted(items_of(file.protocol, "never_written", *target_tokenizer)),
              file.generation.get_or<bool>("renormalize"),
              items_of(file.protocol, "never_first", *target_tokenizer)},
      source_unk(tokenizer->find("<unk>")),
      takes_prompts(file.protocol.get_or<bool>("takes_prompts")),
      is_sentence_level(file.protocol.get_or<bool>("sentence_level")),
      source_(items_of(file.protocol, "source", *tokenizer, 4)),
      target_(items_of(file.protocol, "target", *target_tokenizer, 3)) {
    if (source_.empty()) bad_file("the file's vocabulary has no </s>");
    if (std::count(source_.begin(), source_.end(), text_slot) != 1) {
        damaged("its protocol has no one place for the text");
    }
    const bool starts_targets = has_item(target_, to_slot);
    const size_t size = tokenizer->pieces().size();
    Languages::Codes codes;
    for (const auto& row : rows_of(file.protocol, "languages", 2)) {
        if (starts_targets || has_item(target_, from_slot))
            token_from(row[1], target_tokenizer->pieces().size());
        codes.emplace_back(row[0], row[1].empty() ? -1 : token_from(row[1], size));
    }
    for (const auto& row : rows_of(file.protocol, "directions", 3)) {
        pairs_.push_back({std::string(row[0]), std::string(row[1]), std::string(row[2])});
        reads_unlisted_languages_ |= row[0].empty();
    }
    for (const auto& row : rows_of(file.protocol, "markers", 2)) {
        markers_.emplace(row[0], token_from(row[1], target_tokenizer->pieces().size()));
    }
    for (const auto& row : rows_of(file.protocol, "alignment_heads", 2)) {
        std::vector<int64_t>& heads = alignment_heads[token_from(row[0], INT32_MAX)];
        const int64_t head = token_from(row[1], INT32_MAX);
        if (std::count(heads.begin(), heads.end(), head)) {
            damaged("its protocol aligns by head ", head, " of layer ", row[0], " twice");
        }
        heads.push_back(head);
    }
    languages = Languages(codes, starts_targets ? CodeStyle::seamless : CodeStyle::bcp47);
    trimmed_to_ = file.metadata.get_or<std::string>("unity.vocabulary.trimmed_to");
    if (!trimmed_to_.empty() && markers_.empty()) {
        languages.mark_as_trimmed();
        reads_unlisted_languages_ = false;
    }
    default_language_ = file.protocol.get_or<std::string>("default_language");
    is_language_given = file.generation.get_or<bool>("language_is_given") && starts_targets;
}

const Language& Lexicon::source_named(const char* name) const {
    try {
        return languages.resolve(name);
    } catch (const Error&) {
        if (!reads_unlisted_languages_) throw;
    }
    static const Languages known = Languages::known();
    return known.resolve(name);
}

const Language* Lexicon::default_language() const {
    if (!default_language_.empty()) return &languages.resolve(default_language_);
    if (has_item(source_, from_slot)) bad_input("this model needs the text's language");
    return nullptr;
}

std::vector<const Lexicon::Pair*> Lexicon::pairs_for(const Language* source,
                                                     const Language* target) const {
    std::vector<const Pair*> found;
    for (const Pair& pair : pairs_) {
        const bool fits_source = !source || pair.source.empty() || pair.source == source->code;
        if (fits_source && (!target || pair.target == target->code)) found.push_back(&pair);
    }
    if (!found.empty()) return found;
    std::string listed;
    for (size_t i = 0; i < std::min(pairs_.size(), max_pairs_listed); ++i) {
        const Pair& pair = pairs_[i];
        listed +=
            concat(i ? ", " : "", pair.source, pair.source.empty() ? "" : " ", "to ", pair.target);
    }
    bad_input("this model does not translate", source ? " " + source->code : "",
              target ? " to " + target->code : "", "; it translates ", listed,
              pairs_.size() > max_pairs_listed ? " and more" : "");
}

Direction Lexicon::direction(const char* source, const char* target) const {
    Direction found{source ? &source_named(source) : nullptr,
                    target ? &languages.resolve(target) : nullptr,
                    {}};
    constexpr const char* needs_target = "translating text needs a target language";
    if (pairs_.empty() || (takes_prompts && !target)) {
        if (!source && !takes_prompts) found.source = default_language();
        if (!target && (source || (!takes_prompts && !languages.all().empty()))) {
            bad_input(needs_target);
        }
        return found;
    }
    if (!source && has_item(source_, from_slot)) found.source = default_language();
    const std::vector<const Pair*> pairs = pairs_for(found.source, found.target);
    const Pair& pair = *pairs[0];
    const auto all_share = [&](std::string Pair::* field) {
        const auto shares = [&](const Pair* each) { return each->*field == pair.*field; };
        return std::all_of(pairs.begin(), pairs.end(), shares);
    };
    if (!all_share(&Pair::target)) bad_input(needs_target);
    found.target = &languages.resolve(pair.target);
    // A model that is not told which of its sources it reads needs none to be assumed.
    const bool is_default = !pair.task.empty() || pair.source == default_language_;
    if (!pair.source.empty() && (is_default || all_share(&Pair::source))) {
        found.source = &languages.resolve(pair.source);
    }
    if (!pair.task.empty()) found.task = tokenizer->encode(pair.task);
    return found;
}

Direction Lexicon::for_encoder(const char* source) const {
    const Language* language = source ? &source_named(source) : nullptr;
    if (pairs_.empty() || has_item(source_, from_slot)) {
        return {language ? language : default_language(), nullptr, {}};
    }
    if (!takes_prompts) pairs_for(language, nullptr);
    // A model that is told its target and not its source, as SMaLL-100 is, is told the default.
    return {language, pairs_[0].source.empty() ? default_language() : nullptr, {}};
}

Direction Lexicon::spoken_direction(const char* source, const char* target) const {
    const Language* spoken = nullptr;
    if (!source || std::string_view(source) != "auto") {
        spoken = source ? &languages.resolve(source) : default_language();
    }
    if (!spoken && languages.all().size() == 1) spoken = &languages.all()[0];
    const Language* written = target ? &languages.resolve(target) : spoken;
    if (written && !spells(*written)) {
        bad_input("this file cannot write ", written->code, ", as it was trimmed to ", trimmed_to_);
    }
    std::string listed;
    for (const Pair& pair : pairs_) {
        if (pair.source == pair.target) continue;
        const bool fits = pair.source.empty() || (spoken && pair.source == spoken->code);
        if (target && fits && pair.target == written->code) {
            return {spoken, written, {marker("translate")}};
        }
        listed += concat(listed.empty() ? "" : ", ", pair.source, pair.source.empty() ? "" : " ",
                         "to ", pair.target);
    }
    if (written != spoken) {
        bad_input("this model does not translate speech to ", written->code,
                  listed.empty() ? "" : ", but only ", listed,
                  "; to transcribe, give no target language");
    }
    return {spoken, written, {marker("transcribe")}};
}

Tokens Lexicon::source_sequence(const Tokens& text, const Direction& direction) const {
    Tokens tokens;
    if (const auto start = tokenizer->start_token()) tokens.push_back(*start);
    for (const int32_t item : source_) {
        if (item >= 0) {
            tokens.push_back(item);
        } else if (item == text_slot || item == task_slot) {
            const Tokens& words = item == text_slot ? text : direction.task;
            tokens.insert(tokens.end(), words.begin(), words.end());
        } else if (const Language* language = item == to_slot ? direction.target : direction.source;
                   language && language->token >= 0) {
            tokens.push_back(language->token);
        }
    }
    return tokens;
}

Tokens Lexicon::target_start(const int32_t* language) const {
    const bool is_for_speech = has_item(target_, from_slot) || has_item(target_, task_slot);
    if (target_.empty() || ends.empty() || is_for_speech ||
        (has_item(target_, to_slot) && !language)) {
        refuse_target();
    }
    Tokens tokens = target_;
    if (language) std::replace(tokens.begin(), tokens.end(), int32_t{to_slot}, *language);
    return tokens;
}

Tokens Lexicon::spoken_start(const Language& source, const Direction& direction) const {
    if (target_.empty() || ends.empty() || target_[0] < 0) refuse_target();
    Tokens tokens = target_;
    for (int32_t& item : tokens) {
        item = item == from_slot ? source.token : item == task_slot ? direction.task[0] : item;
        if (item < 0) refuse_target();
    }
    return tokens;
}

bool Lexicon::spells(const Language& language) const {
    const std::vector<std::string_view> codes = split(trimmed_to_, ' ');
    return trimmed_to_.empty() || std::count(codes.begin(), codes.end(), language.code);
}

int32_t Lexicon::marker(const std::string& purpose) const {
    const auto found = markers_.find(purpose);
    return found == markers_.end() ? -1 : found->second;
}

const SpecialTokens& Lexicon::for_text_alone() const {
    std::call_once(has_text_alone_, [&] {
        text_alone_ = special;
        Tokens& banned = text_alone_.never_written;
        for (int32_t token = 0; size_t(token) < target_tokenizer->pieces().size(); ++token) {
            if (token != special.eos && !target_tokenizer->is_text(token)) banned.push_back(token);
        }
        std::sort(banned.begin(), banned.end());
    });
    return text_alone_;
}

bool Lexicon::source_shows_target() const {
    return has_item(source_, to_slot) || has_item(source_, task_slot);
}

bool Lexicon::can_choose_language() const {
    return target_.size() > 1 && target_[0] >= 0 && target_[1] == to_slot &&
           !languages.all().empty();
}

}  // namespace unity
