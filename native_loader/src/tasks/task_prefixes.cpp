#include "tasks/task_prefixes.h"

namespace unity {
namespace {

constexpr size_t max_listed = 12;

// Returns the language of a tag: "de" for `<2de>`, and "zh_Hant" for `<2zh_Hant>`. Returns an empty
// string for any other piece, such as `<2translate>`.
std::string_view language_of_tag(std::string_view piece) {
    if (piece.substr(0, 2) != "<2" || piece.back() != '>') return "";
    const std::string_view code = piece.substr(2, piece.size() - 3);
    const std::string_view base = code.substr(0, code.find_first_of("_-"));
    const bool is_code =
        base.find_first_not_of("abcdefghijklmnopqrstuvwxyz") == std::string_view::npos;
    // `zxx` is the code for no language.
    return is_code && base != "zxx" && (base.size() == 2 || base.size() == 3) ? code : "";
}

}  // namespace

std::vector<TaskPrefix> read_task_prefixes(std::string_view listed, const Tokenizer& tokenizer) {
    std::vector<TaskPrefix> prefixes;
    for (const std::string_view line : split(listed, '\n')) {
        if (line.empty()) continue;
        const std::vector<std::string_view> fields = split(line, '\t');
        if (fields.size() != 3) bad_file("the file is damaged: its task prefixes cannot be read");
        prefixes.push_back(
            {std::string(fields[0]), std::string(fields[1]), std::string(fields[2])});
    }
    for (const std::string_view piece : tokenizer.pieces()) {
        const std::string_view code = language_of_tag(piece);
        if (!code.empty()) prefixes.push_back({"", std::string(code), std::string(piece)});
    }
    return prefixes;
}

const TaskPrefix& find_task_prefix(const std::vector<TaskPrefix>& prefixes,
                                   const std::string& source, const std::string& target) {
    for (const TaskPrefix& each : prefixes) {
        const bool fits_source = source.empty() || each.source.empty() || each.source == source;
        if (fits_source && each.target == target) return each;
    }
    std::string directions;
    for (size_t i = 0; i < std::min(prefixes.size(), max_listed); ++i) {
        directions += concat(i ? ", " : "", prefixes[i].source, " to ", prefixes[i].target);
    }
    bad_input("this model does not translate ", source.empty() ? "" : source + " ", "to ", target,
              "; it translates ", directions, prefixes.size() > max_listed ? " and more" : "");
}

}  // namespace unity
