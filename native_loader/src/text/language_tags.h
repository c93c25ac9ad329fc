// What a language's name or code says: the language, its script, and perhaps a region.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace unity {

struct LanguageTag {
    std::string language;    // NLLB's three letters, or else as it was written.
    std::string script;      // Such as "Latn". Empty if it is not known.
    std::string variety;     // A region, or whatever else follows, in lower case.
    std::string written_as;  // The code or name that the text started with, in lower case.
    // The words of the language's row in our tables, if it has one.
    const std::vector<std::string_view>* names = nullptr;
};

// A code with no script may mean different things: `ace` is in Arabic letters in SeamlessM4T, and
// in Latin ones in BCP 47, which MADLAD and M2M-100 follow.
enum class CodeStyle { seamless, bcp47 };

// Returns the name in lower case, with `_` between words and none around them.
std::string language_key(std::string_view name);

// Returns each thing that `key` may mean, which is at least one.
std::vector<LanguageTag> read_language_tag(const std::string& key, CodeStyle style);

bool is_region(std::string_view variety);
bool is_same_script(const LanguageTag& first, const LanguageTag& second);

std::vector<std::string_view> nllb_codes();

}  // namespace unity
