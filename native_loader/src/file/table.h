// The tables in `formats/`, which Python reads as text files and the build compiles in.
#pragma once

#include <iterator>
#include <sstream>
#include <string>
#include <vector>

namespace unity {

using TableRow = std::vector<std::string>;

// Returns the words of each line that has any, and does not start with `#`.
inline std::vector<TableRow> table_rows(const char* table) {
    std::vector<TableRow> rows;
    std::istringstream lines(table);
    for (std::string line; std::getline(lines, line);) {
        std::istringstream words(line);
        TableRow row(std::istream_iterator<std::string>{words}, {});
        if (!row.empty() && line[0] != '#') rows.push_back(std::move(row));
    }
    return rows;
}

}  // namespace unity
