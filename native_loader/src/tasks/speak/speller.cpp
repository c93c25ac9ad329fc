#include "tasks/speak/speller.h"

#include <algorithm>

#include "base/unicode.h"

namespace unity {
namespace {

bool is_punctuation(std::u32string_view piece) {
    return piece.size() == 1 && !is_letter(piece[0]) && !is_number(piece[0]) &&
           !is_word_marker(piece[0]);
}

bool starts_word(std::u32string_view piece) {
    return piece.size() > 1 && is_word_marker(piece[0]);
}

}  // namespace

Speller::Speller(const Settings& settings, const Lexicon& lexicon, int64_t num_characters)
    : lexicon_(lexicon), unknown_id_(settings.integer("unknown_character", num_characters)) {
    for (const auto& [name, id] : settings.table("characters", num_characters).entries) {
        const std::u32string characters = to_code_points(name);
        if (characters.size() == 1) ids_[characters[0]] = id;
    }
    for (const auto& [text, token] : settings.table("spellings").entries)
        respellings_[token] = text;
    if (lexicon.special.unk < 0 || lexicon.special.unk >= num_characters) {
        bad_file("the file's unit model has no character for <unk>");
    }
}

std::u32string Speller::text_of(const Tokens& tokens, size_t index) const {
    const Tokenizer& tokenizer = *lexicon_.target_tokenizer;
    const int32_t token = tokens[index];
    if (tokenizer.continues_character(token)) return U"";
    if (tokenizer.fallback_byte(token)) {  // A character's first byte stands for all of it.
        const auto start = tokens.begin() + index;
        const auto end = std::find_if_not(start + 1, tokens.end(), [&](int32_t next) {
            return tokenizer.continues_character(next);
        });
        return to_code_points(tokenizer.decode({start, end}));
    }
    const auto found = respellings_.find(token);
    if (found != respellings_.end()) return to_code_points(found->second);
    return to_code_points(repair_utf8(tokenizer.pieces()[token]));
}

Spelling Speller::spell(const Tokens& tokens) const {
    Spelling spelling;
    std::u32string previous;
    for (int32_t index = 0; index < static_cast<int32_t>(tokens.size()); ++index) {
        const std::u32string text = text_of(tokens, index);
        const size_t first = spelling.characters.size();
        if (tokens[index] == lexicon_.special.unk) {
            spelling.characters.push_back(tokens[index]);  // The model learned it under this id.
        } else {
            for (const char32_t c : text) {
                const auto found = ids_.find(c);
                spelling.characters.push_back(found == ids_.end() ? unknown_id_ : found->second);
            }
        }
        spelling.owners.resize(spelling.characters.size(), index);
        // The space after a punctuation mark is a part of its pause.
        if (is_punctuation(previous) && starts_word(text)) spelling.owners[first] = index - 1;
        previous = text;
    }
    return spelling;
}

}  // namespace unity
