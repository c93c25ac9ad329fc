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

// Returns the prefixes that a file lists, and then MADLAD's tags, such as `<2de>`. Each line of
// `listed` has a source, a target and a text, separated by tabs.
std::vector<TaskPrefix> read_task_prefixes(std::string_view listed, const Tokenizer& tokenizer);

// Returns the first prefix for these languages. An empty `source` matches any. If there is none,
// throws a message that lists the model's directions.
const TaskPrefix& find_task_prefix(const std::vector<TaskPrefix>& prefixes,
                                   const std::string& source, const std::string& target);

}  // namespace unity
