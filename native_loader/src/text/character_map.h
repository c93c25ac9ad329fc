#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace unity {

// SentencePiece's table of replacements, applied as the `Precompiled` normalizer of `tokenizers`
// applies it. SentencePiece itself takes the longest match anywhere, which differs for some marks.
class CharacterMap {
  public:
    // `table` must outlive the map.
    explicit CharacterMap(std::string_view table);

    std::u32string apply(std::u32string_view text) const;

  private:
    // That of the shortest key that starts `bytes`.
    std::optional<std::string_view> replacement(std::string_view bytes) const;
    uint32_t unit(size_t index) const;

    std::string_view trie_;          // A double array of 32-bit units, as darts-clone builds it.
    std::string_view replacements_;  // Each ends with NUL.
};

}  // namespace unity
