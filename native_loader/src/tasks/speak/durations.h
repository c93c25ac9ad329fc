#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "base/error.h"

namespace unity {

// Returns how many frames something lasts, given a `VariancePredictor`'s output for it.
inline int64_t to_duration(float prediction) {
    constexpr float longest = 3000;  // A minute.
    const float duration = std::nearbyint(std::expm1(prediction));
    if (!(duration <= longest)) {
        bad_file("the model gives one sound a duration of ", duration,
                 " frames; its weights may be damaged");
    }
    return std::max(1.0f, duration);
}

}  // namespace unity
