// What search needs from a model. Search sees only the best tokens of each step, so a scorer need
// not work out the others exactly.
#pragma once

#include <vector>

#include "compute/scores.h"

namespace unity {

class Scorer {
  public:
    virtual ~Scorer() = default;
    virtual std::vector<Scores> step(const std::vector<Query>& queries) = 0;
};

}  // namespace unity
