#include "text/language_tags.h"

#include <algorithm>
#include <unordered_map>

#include "text/tokenizer.h"

namespace unity {
namespace {

constexpr std::string_view nllb_rows[] = {
#include "text/language_names.inc"
};
constexpr std::string_view other_rows[] = {
#include "text/other_language_names.inc"
};

struct ImpliedScript {
    std::string_view language;
    std::string_view regions;
    std::string_view script;
};

// The regions where a language has another script than elsewhere, by CLDR's likely subtags.
constexpr ImpliedScript regional_scripts[] = {
    {"azj", "iq ir", "Arab"},       {"azj", "ru", "Cyrl"},
    {"hau", "cm sd", "Arab"},       {"kaz", "af cn ir mn", "Arab"},
    {"khk", "cn", "Mong"},          {"kir", "cn", "Arab"},
    {"kir", "tr", "Latn"},          {"kmr", "iq ir lb", "Arab"},
    {"pan", "pk", "Arab"},          {"snd", "in", "Deva"},
    {"srp", "me ro ru tr", "Latn"}, {"tgk", "pk", "Arab"},
    {"tly", "ir", "Arab"},          {"uig", "kz mn", "Cyrl"},
    {"uzn", "af", "Arab"},          {"uzn", "cn", "Cyrl"},
    {"yue", "cn", "Hans"},          {"zho", "au bn gb gf hk id mo pa pf ph sr th tw us vn", "Hant"},
    {"zsm", "cc", "Arab"},
};
// The languages whose usual script in BCP 47 is not the one of their code in SeamlessM4T.
constexpr ImpliedScript bcp47_scripts[] = {
    {"ace", "", "Latn"}, {"bjn", "", "Latn"}, {"crh", "", "Cyrl"}, {"knc", "", "Latn"}};

using Names = std::vector<std::string_view>;

// Returns the rows that have this code or name.
const std::vector<Names>& rows_with(const std::string& key) {
    static const auto index = [] {
        std::unordered_map<std::string, std::vector<Names>> rows;
        const auto add = [&](std::string_view row) {
            const Names names = split(row, ' ');
            for (const std::string_view name : names) {
                std::vector<Names>& own = rows[language_key(name)];
                if (own.empty() || own.back() != names) own.push_back(names);
            }
        };
        std::for_each(std::begin(nllb_rows), std::end(nllb_rows), add);
        std::for_each(std::begin(other_rows), std::end(other_rows), add);
        // A three-letter code may stand without its script, as `chv` for `chv_Cyrl`.
        for (const std::string_view row : other_rows) {
            rows.try_emplace(std::string(row.substr(0, 3)), 1, split(row, ' '));
        }
        return rows;
    }();
    static const std::vector<Names> none;
    const auto found = index.find(key);
    return found == index.end() ? none : found->second;
}

bool is_all_of(std::string_view text, std::string_view characters) {
    return text.find_first_not_of(characters) == text.npos;
}

bool is_letters(std::string_view text) {
    return is_all_of(text, "abcdefghijklmnopqrstuvwxyz");
}

// Removes the first part of `key`, up to a `_`, and returns it.
std::string take_subtag(std::string& key) {
    const std::string subtag = key.substr(0, key.find('_'));
    key.erase(0, subtag.size() + 1);
    return subtag;
}

void imply_script(LanguageTag& tag, CodeStyle style) {
    const bool is_code = tag.written_as.size() <= 3;
    for (const ImpliedScript& each : bcp47_scripts) {
        const bool follows_bcp47 = style == CodeStyle::bcp47 || !tag.variety.empty();
        if (each.language == tag.language && is_code && follows_bcp47) tag.script = each.script;
    }
    for (const ImpliedScript& each : regional_scripts) {
        if (each.language != tag.language) continue;
        const Names regions = split(each.regions, ' ');
        if (std::count(regions.begin(), regions.end(), tag.variety)) tag.script = each.script;
    }
}

}  // namespace

std::string language_key(std::string_view name) {
    std::string key;
    for (const char c : name) {
        const bool is_separator = c == '-' || c == ' ' || c == '_' || c == '(' || c == ')';
        if (!is_separator) key += c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
        if (is_separator && !key.empty() && key.back() != '_') key += '_';
    }
    if (ends_with(key, "_")) key.pop_back();
    return key;
}

std::vector<LanguageTag> read_language_tag(const std::string& key, CodeStyle style) {
    if (key == "pob") return read_language_tag("pt_br", style);  // The code of OPUS.
    LanguageTag given;
    if (rows_with(key).empty()) {
        given.variety = key;
        given.written_as = take_subtag(given.variety);
        const std::string next = given.variety.substr(0, given.variety.find('_'));
        if (next.size() == 4 && is_letters(next)) {
            given.script = take_subtag(given.variety);
            given.script[0] += 'A' - 'a';
        }
    } else {
        given.written_as = key;
    }
    std::vector<LanguageTag> tags;
    for (const Names& names : rows_with(given.written_as)) {
        LanguageTag& tag = tags.emplace_back(given);
        tag.language = names[0].substr(0, 3);
        tag.names = &names;
        if (!given.script.empty()) continue;
        if (names[0].size() > 4) tag.script = names[0].substr(4);
        imply_script(tag, style);
    }
    if (tags.empty()) tags.emplace_back(given).language = given.written_as;
    return tags;
}

bool is_region(std::string_view variety) {
    return variety.size() == 2 ? is_letters(variety)
                               : variety.size() == 3 && is_all_of(variety, "0123456789");
}

bool is_same_script(const LanguageTag& first, const LanguageTag& second) {
    const auto standard = [](const LanguageTag& tag) -> std::string_view {
        // NLLB's `sat_Beng` is misnamed: its texts are in Ol Chiki.
        if (tag.language == "sat" && tag.script == "Beng") return "Olck";
        return tag.script == "Hang" ? "Kore" : std::string_view(tag.script);
    };
    return standard(first) == standard(second);
}

std::vector<std::string_view> nllb_codes() {
    std::vector<std::string_view> codes;
    for (const std::string_view row : nllb_rows) codes.push_back(row.substr(0, row.find(' ')));
    return codes;
}

}  // namespace unity
