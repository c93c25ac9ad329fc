#include "text/languages.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "base/error.h"
#include "file/config.h"

namespace unity {
namespace {

constexpr size_t max_listed = 8;
constexpr size_t max_query_bytes = 64;

size_t edit_distance(std::string_view a, std::string_view b) {
    std::vector<size_t> row(b.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char c : a) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j < row.size(); ++j) {
            const size_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (c != b[j - 1])});
            diagonal = std::exchange(row[j], best);
        }
    }
    return row.back();
}

using Candidates = std::vector<const Language*>;

std::string describe(const Candidates& languages, bool with_scripts = false) {
    std::string text;
    for (const Language* language : languages) {
        text += concat(text.empty() ? "" : ", ", language->code);
        std::string details = language->name;
        if (with_scripts) {
            const std::string& script = language->tag.script;
            details += details.empty() ? "" : ", ";
            details += script.empty() ? "in a script that its code does not name" : "in " + script;
        }
        if (!details.empty()) text += " (" + details + ")";
    }
    return text;
}

Language language_for(std::string_view code, int32_t token, CodeStyle style) {
    Language language{std::string(code), token, "", "", {}};
    const LanguageTag& tag = language.tag = read_language_tag(language_key(code), style)[0];
    if (!tag.names) return language;
    language.name = (*tag.names)[2];
    std::replace(language.name.begin(), language.name.end(), '_', ' ');
    if (!tag.script.empty()) language.full_code = tag.language + "_" + tag.script;
    return language;
}

// Keeps the candidates that pass the test, unless none does.
template <class Test>
void prefer(Candidates& candidates, const Test& test) {
    Candidates passed;
    std::copy_if(candidates.begin(), candidates.end(), std::back_inserter(passed), test);
    if (!passed.empty()) candidates = std::move(passed);
}

// Chooses among a model's codes for one language, such as MADLAD's `fr` and `fr_CA`, or its `ff`
// and `fuv`.
void choose_variety(Candidates& found, const LanguageTag& wanted, CodeStyle style) {
    const auto is_other = [&](const Language* each) {
        return each->tag.language != found[0]->tag.language;
    };
    if (std::any_of(found.begin(), found.end(), is_other)) return;
    prefer(found, [&](const Language* each) { return each->tag.variety == wanted.variety; });
    prefer(found, [](const Language* each) { return each->tag.variety.empty(); });
    // In NLLB and SeamlessM4T, none of a language's several scripts is its usual one.
    const auto has_other_script = [&](const Language* each) {
        return !wanted.script.empty() && !is_same_script(each->tag, found[0]->tag);
    };
    const bool has_several = std::any_of(found.begin(), found.end(), has_other_script);
    if (style != CodeStyle::bcp47 && has_several) return;
    // In Opus-MT, a bare `cmn` is for the texts whose script was not known.
    prefer(found, [](const Language* each) { return ends_with(each->code, "_Hans"); });
    prefer(found, [](const Language* each) { return each->code.find('_') == each->code.npos; });
    prefer(found, [&](const Language* each) { return each->code == wanted.written_as; });
    prefer(found, [](const Language* each) { return each->code == each->tag.language; });
}

}  // namespace

Languages::Languages(const Codes& codes, CodeStyle style) : style_(style) {
    for (const auto& [code, token] : codes) {
        if (code.substr(0, code.find_first_of("_-")).size() == 2) style_ = CodeStyle::bcp47;
    }
    std::unordered_set<std::string_view> seen;
    for (const auto& [code, token] : codes) {
        if (seen.insert(code).second) languages_.push_back(language_for(code, token, style_));
    }
}

Languages Languages::known() {
    Codes codes;
    for (const std::string_view code : nllb_codes()) codes.emplace_back(code, -1);
    return Languages(codes);
}

std::vector<const Language*> Languages::close_to(const std::string& key) const {
    std::vector<std::pair<size_t, const Language*>> ranked;
    for (const Language& language : languages_) {
        size_t distance = key.size();
        std::vector<std::string_view> names = {language.code, language.tag.written_as};
        if (const auto* own = language.tag.names)
            names.insert(names.end(), own->begin(), own->end());
        for (const std::string_view name : names) {
            const std::string alias = language_key(name);
            const bool overlaps =
                alias.size() > 2 && key.size() > 2 &&
                (alias.find(key) != std::string::npos || key.rfind(alias, 0) == 0);
            distance = std::min(distance, overlaps ? 0 : edit_distance(key, alias));
        }
        if (distance <= 1 + key.size() / 5 || languages_.size() <= max_listed) {
            ranked.emplace_back(distance, &language);
        }
    }
    std::sort(ranked.begin(), ranked.end());
    std::vector<const Language*> close;
    for (size_t i = 0; i < std::min(ranked.size(), max_listed); ++i)
        close.push_back(ranked[i].second);
    return close;
}

const Language& Languages::resolve(const std::string& query) const {
    if (languages_.empty()) bad_input("this model has no languages to choose from; leave them out");
    const std::string key = language_key(query.substr(0, max_query_bytes));
    for (const Language& language : languages_) {
        if (language_key(language.code) == key) return language;
    }
    const std::vector<LanguageTag> meanings = read_language_tag(key, style_);
    // What is no region may name another language, as in `zh-yue`.
    if (!meanings[0].variety.empty() && !is_region(meanings[0].variety)) refuse_unknown(query, key);

    Candidates found, in_other_scripts;
    for (const Language& language : languages_) {
        bool is_meant = false, fits = false;
        for (const LanguageTag& meaning : meanings) {
            if (meaning.language != language.tag.language) continue;
            is_meant = true;
            fits = fits || meaning.script.empty() || is_same_script(meaning, language.tag);
        }
        if (is_meant) (fits ? found : in_other_scripts).push_back(&language);
    }
    if (found.empty() && in_other_scripts.empty()) refuse_unknown(query, key);
    if (found.empty()) {
        bad_input("this ", is_trimmed_ ? "trimmed file" : "model", " has no language '", query,
                  "' in the script ", meanings[0].script, "; it has ",
                  describe(in_other_scripts, true));
    }
    choose_variety(found, meanings[0], style_);
    if (found.size() > 1) bad_input("the language '", query, "' could be ", describe(found));
    return *found[0];
}

void Languages::refuse_unknown(const std::string& query, const std::string& key) const {
    Candidates found;
    if (is_trimmed_) {
        for (const Language& language : languages_) found.push_back(&language);
        bad_input("this file has no language '", query, "', as it was trimmed to ",
                  describe(found));
    }
    found = close_to(key);
    bad_input("this model has no language '", query, "'; ",
              found.empty() ? "`unity-ggml inspect` lists them" : "closest are " + describe(found));
}

bool uses_spaces(const std::string& code) {
    constexpr std::string_view unspaced[] = {"cmn", "zho", "zh", "yue", "wuu", "jpn", "ja"};
    if (code.find("_Latn") != code.npos) return true;
    return !std::count(std::begin(unspaced), std::end(unspaced), code.substr(0, code.find('_')));
}

}  // namespace unity
