#pragma once

#include <cstdint>
#include <string>
#include <unordered_set>
#include <vector>

namespace unity {

struct Language {
    std::string code;       // As the model spells it.
    int32_t token;          // -1 if the model names it in words.
    std::string name;       // In English, if known.
    std::string full_code;  // NLLB's, which names the script, if known.
    std::vector<std::string> aliases;
};

class Languages {
  public:
    // Every language that has a name here, under NLLB's code.
    static Languages known();

    // Does nothing if it has this code already.
    void add(std::string_view code, int32_t token);
    // Its other languages were dropped, which a refusal then says.
    void mark_as_trimmed() { is_trimmed_ = true; }

    const std::vector<Language>& all() const { return languages_; }

    // Accepts either model family's code, a two-letter code, a token or an English name, in any
    // case. Throws a message with the close matches unless exactly one language fits.
    const Language& resolve(const std::string& query) const;

  private:
    std::vector<const Language*> matches(const std::string& key) const;
    std::vector<const Language*> close_to(const std::string& key) const;

    std::vector<Language> languages_;
    std::unordered_set<std::string> codes_;
    bool is_trimmed_ = false;
};

// Whether the language puts a space between sentences.
bool uses_spaces(const std::string& code);

}  // namespace unity
