// Tells a tag from other text between angle brackets.
#pragma once

#include <string>
#include <string_view>

namespace unity {

struct Tag {
    size_t length = 0;
    std::u32string name;  // In lower case.
    bool is_closing = false;
    bool is_self_closing = false;
    bool has_values = false;  // Whether an attribute has one.
    // Whether it has plain words and no quoted value, as <your name> does. So does a comparison:
    // "a<b and c>d".
    bool has_words = false;
};

// Reads the tag of HTML or XML that starts `text`, or a declaration such as <!DOCTYPE html>, whose
// name is "!". The length is 0 if there is none.
Tag read_tag(std::u32string_view text);

}  // namespace unity
