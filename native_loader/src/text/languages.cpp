#include "text/languages.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "text/tokenizer.h"

namespace unity {
namespace {

constexpr std::string_view name_rows[] = {
#include "text/language_names.inc"
};

constexpr size_t max_listed = 8;
constexpr size_t max_query_bytes = 64;

// Lower case, with `_` between words and none around them.
std::string key_of(std::string_view name) {
    std::string key;
    for (const char c : name) {
        const bool is_separator = c == '-' || c == ' ' || c == '_' || c == '(' || c == ')';
        if (!is_separator) key += c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
        if (is_separator && !key.empty() && key.back() != '_') key += '_';
    }
    if (ends_with(key, "_")) key.pop_back();
    return key;
}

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

std::string describe(const std::vector<const Language*>& languages) {
    std::string text;
    for (const Language* language : languages) {
        text += concat(text.empty() ? "" : ", ", language->code);
        if (!language->name.empty()) text += " (" + language->name + ")";
    }
    return text;
}

using Row = std::vector<std::string_view>;

const std::vector<Row>& rows() {
    static const std::vector<Row> all = [] {
        std::vector<Row> parsed;
        for (const std::string_view row : name_rows) parsed.push_back(split(row, ' '));
        return parsed;
    }();
    return all;
}

}  // namespace

Languages Languages::known() {
    Languages languages;
    for (const Row& row : rows()) languages.add(row[0], -1);
    return languages;
}

void Languages::add(std::string_view code, int32_t token) {
    if (!codes_.emplace(code).second) return;
    Language language{std::string(code), token, "", "", {}};
    const auto row = std::find_if(rows().begin(), rows().end(), [&](const Row& words) {
        return std::find(words.begin(), words.end(), code) != words.end();
    });
    if (row != rows().end()) {
        language.full_code = (*row)[0];
        language.name = (*row)[2];
        std::replace(language.name.begin(), language.name.end(), '_', ' ');
        std::transform(row->begin(), row->end(), std::back_inserter(language.aliases), key_of);
    } else {
        language.aliases = {key_of(code), key_of(code.substr(0, code.find('_')))};
    }
    languages_.push_back(std::move(language));
}

std::vector<const Language*> Languages::matches(const std::string& key) const {
    std::vector<const Language*> found;
    for (const Language& language : languages_) {
        if (key_of(language.code) == key) return {&language};
        if (std::count(language.aliases.begin(), language.aliases.end(), key)) {
            found.push_back(&language);
        }
    }
    return found;
}

std::vector<const Language*> Languages::close_to(const std::string& key) const {
    std::vector<std::pair<size_t, const Language*>> ranked;
    for (const Language& language : languages_) {
        size_t distance = key.size();
        for (const std::string& alias : language.aliases) {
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
    const std::string key = key_of(query.substr(0, max_query_bytes));
    std::vector<const Language*> found = matches(key);
    // A region makes no difference, as in "pt-BR" and "es-419".
    if (const size_t last = key.rfind('_'); found.empty() && last == 2 && key.size() <= 6) {
        found = matches(key.substr(0, last));
    }
    if (found.size() == 1) return *found[0];
    if (!found.empty()) bad_input("the language '", query, "' could be ", describe(found));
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
    constexpr std::string_view unspaced[] = {"cmn", "zho", "zh", "yue", "jpn", "ja"};
    return !std::count(std::begin(unspaced), std::end(unspaced), code.substr(0, code.find('_')));
}

}  // namespace unity
