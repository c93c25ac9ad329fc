// Writes the JSON in which the runtime's answers reach JavaScript.
#pragma once

#include <cmath>
#include <cstdio>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

namespace json {

using Json = std::string;

inline Json text(std::string_view value) {
    Json quoted = "\"";
    for (const char byte : value) {
        if (byte == '"' || byte == '\\' || static_cast<unsigned char>(byte) < ' ') {
            char escape[8];
            std::snprintf(escape, sizeof(escape), "\\u%04x", byte);
            quoted += escape;
        } else {
            quoted += byte;
        }
    }
    return quoted + '"';
}

inline Json text_or_null(const char* value) {
    return value && *value ? text(value) : "null";
}

inline Json number(double value) {
    if (!std::isfinite(value)) return "null";
    char digits[32];
    std::snprintf(digits, sizeof(digits), "%.9g", value);
    return digits;
}

inline Json boolean(bool value) {
    return value ? "true" : "false";
}

template <class Item, class Write>
Json array(const Item* items, size_t count, const Write& write) {
    Json joined;
    for (size_t i = 0; i < count; ++i) joined += (i ? "," : "") + write(items[i]);
    return "[" + joined + "]";
}

inline Json object(std::initializer_list<std::pair<const char*, Json>> fields) {
    Json joined;
    for (const auto& [key, value] : fields) {
        joined += (joined.empty() ? "" : ",") + text(key) + ":" + value;
    }
    return "{" + joined + "}";
}

}  // namespace json
