// Unicode's normal forms (UAX #15).
#pragma once

#include <string>
#include <string_view>

namespace unity {

enum class Equivalence { canonical, compatibility };

// NFD or NFKD.
std::u32string decompose(std::u32string_view text, Equivalence equivalence);

// Makes NFC of NFD, and NFKC of NFKD.
std::u32string compose(std::u32string_view decomposed);

}  // namespace unity
