#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

#include "unity.h"

namespace unity {

class Error : public std::runtime_error {
  public:
    Error(unity_status code, const std::string& message)
        : std::runtime_error(message), status(code) {}

    unity_status status;
};

template <class... Parts>
std::string concat(const Parts&... parts) {
    std::ostringstream text;
    (text << ... << parts);
    return text.str();
}

template <class... Parts>
[[noreturn]] void bad_file(const Parts&... parts) {
    throw Error(UNITY_ERROR_FILE, concat(parts...));
}

template <class... Parts>
[[noreturn]] void damaged(const Parts&... parts) {
    bad_file("the file is damaged: ", parts...);
}

template <class... Parts>
[[noreturn]] void bad_input(const Parts&... parts) {
    throw Error(UNITY_ERROR_INPUT, concat(parts...));
}

// For a part that the CMake `option` has left out of this build.
[[noreturn]] inline void left_out(const char* job, const char* option) {
    bad_input("this build cannot ", job, "; build it with -D", option, "=ON");
}

inline void check_output_is_finite(bool is_finite) {
    if (!is_finite) bad_file("the model's output is not finite; its weights may be damaged");
}

// Puts `where` before the message of an error that `body` throws.
template <class Body>
auto within(const std::string& where, const Body& body) {
    try {
        return body();
    } catch (const Error& error) {
        throw Error(error.status, concat(where, ": ", error.what()));
    }
}

template <class T>
void check_range(const char* name, T value, T low, T high) {
    if (!(value >= low && value <= high)) {
        bad_input(name, " must be from ", low, " to ", high, ", not ", value);
    }
}

}  // namespace unity
