#pragma once

namespace unity {

enum class Function { relu, silu, gelu };

}  // namespace unity
