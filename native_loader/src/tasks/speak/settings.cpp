#include "tasks/speak/settings.h"

#include <charconv>

#include "text/tokenizer.h"

namespace unity {

std::optional<int32_t> Table::find(std::string_view name) const {
    for (const auto& [own_name, number] : entries) {
        if (own_name == name) return number;
    }
    return std::nullopt;
}

int32_t Settings::integer(const std::string& key, int64_t end) const {
    const int64_t value = get<int64_t>(key);
    if (value < 0 || value >= end) bad_file(join(part_, key), " must be from 0 to ", end - 1);
    return value;
}

Table Settings::table(const std::string& key, int64_t end) const {
    Table table;
    if (!has(key)) return table;
    for (const std::string_view line : split(text(key), '\n')) {
        const size_t sign = line.rfind('=');
        int32_t number = -1;
        if (sign != std::string_view::npos) {
            std::from_chars(line.data() + sign + 1, line.data() + line.size(), number);
        }
        if (number < 0 || number >= end) {
            bad_file(join(part_, key), " must give each name a number from 0 to ", end - 1);
        }
        table.entries.emplace_back(line.substr(0, sign), number);
    }
    return table;
}

}  // namespace unity
