#pragma once

#include <vector>

#include "compute/device.h"

namespace unity {

// Returns the first of the `candidates` that has room for the weights. If none has, throws a
// message that says what would fit on the last.
Device first_with_room(const std::vector<Device>& candidates, size_t weight_bytes);

}  // namespace unity
