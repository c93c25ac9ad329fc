// What the functions that recognise a mark's syntax are built from.
#pragma once

#include <string>
#include <string_view>

#include "base/unicode.h"

namespace unity {

// `list` has a space on both sides of every name.
inline bool is_listed(std::u32string_view name, std::u32string_view list) {
    return list.find(U' ' + std::u32string(name) + U' ') != std::u32string_view::npos;
}

// Reads a text from its start. Past the end, every character is 0.
class Reader {
  public:
    explicit Reader(View text) : text_(text) {}

    size_t position() const { return position_; }
    char32_t next() const { return position_ < text_.size() ? text_[position_] : 0; }

    bool take(View expected) {
        if (text_.substr(position_, expected.size()) != expected) return false;
        position_ += expected.size();
        return true;
    }

    bool take_one_of(View characters) {
        if (!is_one_of(next(), characters)) return false;
        ++position_;
        return true;
    }

    template <class Predicate>
    View take_while(const Predicate& belongs) {
        const size_t start = position_;
        while (position_ < text_.size() && belongs(text_[position_])) ++position_;
        return text_.substr(start, position_ - start);
    }

    View take_all_of(View characters) {
        return take_while([&](char32_t c) { return is_one_of(c, characters); });
    }

    View take_until_one_of(View characters) {
        return take_while([&](char32_t c) { return !is_one_of(c, characters); });
    }

    // ASCII letters and digits, and these other characters.
    View take_name(View others = U"") {
        return take_while(
            [&](char32_t c) { return is_ascii_alphanumeric(c) || is_one_of(c, others); });
    }

  private:
    View text_;
    size_t position_ = 0;
};

}  // namespace unity
