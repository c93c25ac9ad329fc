#pragma once

#include "model/network.h"
#include "tasks/lexicon.h"

namespace unity {

// What a task runs on. The three must outlive the task, but this structure need not.
struct Engine {
    const Network& model;
    const Lexicon& lexicon;
    Executor& executor;
};

}  // namespace unity
