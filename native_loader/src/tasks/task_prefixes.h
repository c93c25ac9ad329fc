// How T5 is told what to translate into: by a text before the source.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer.h"

namespace unity {

struct TaskPrefix {
    std::string source;  // Empty if it serves any language.
    std::string target;
    std::string text;
};

// Those that a file lists, a line of three fields each, and then MADLAD's tags, such as `<2de>`.
std::vector<TaskPrefix> read_task_prefixes(std::string_view listed, const Tokenizer& tokenizer);

// The first for these languages. `source` is empty for any. Throws with the directions there are.
const TaskPrefix& find_task_prefix(const std::vector<TaskPrefix>& prefixes,
                                   const std::string& source, const std::string& target);

}  // namespace unity
