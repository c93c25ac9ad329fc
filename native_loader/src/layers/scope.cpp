#include "layers/scope.h"

#include "layers/layer.h"

namespace unity {

const Value* Scope::find(const std::string& key) const {
    const std::string full_key = join(name_, key);
    const Value* value = file().layer_config.find(full_key);
    return value ? value : file().layer_options.find(full_key);
}

int64_t Scope::integer(const std::string& key, int64_t low) const {
    // Low enough that the product of two sizes cannot overflow.
    constexpr int64_t high = 1 << 24;
    const Value* value = find(key);
    if (const auto* boolean = std::get_if<bool>(value); boolean && low == 0) return *boolean;
    const auto* number = std::get_if<int64_t>(value);
    if (!number || *number < low || *number > high) {
        std::string found = "missing";
        if (value) found = "of another type";
        if (number) found = concat(*number);
        bad_file(join(name_, key), " must be an integer from ", low, " to ", high, ", but is ",
                 found);
    }
    return *number;
}

float Scope::positive_real(const std::string& key) const {
    const auto* number = std::get_if<double>(find(key));
    require(number && *number >= 0 && *number < 1e30, key + " must be a number, and not negative");
    return static_cast<float>(*number);
}

void Scope::require(bool condition, const std::string& problem) const {
    if (!condition) bad_file(name_, ": ", problem);
}

const Matrix* Scope::matrix(const std::string& key, const Shape& shape) const {
    return weights().matrix(join(name_, key), shape);
}

std::vector<float> Scope::values(const std::string& key, const Shape& shape) const {
    return weights().values(join(name_, key), shape);
}

Tensor* Scope::vector(const std::string& key, const Shape& shape) const {
    return weights().constant(values(key, shape));
}

const Layer& Scope::checked_child(const std::string& key, int64_t input_dim,
                                  int64_t output_dim) const {
    const std::string name = join(name_, key);
    const Layer& layer = builder_.build(name);
    const auto check = [&](const char* verb, int64_t found, int64_t expected) {
        if (expected != Layer::any_dim && found != Layer::any_dim && found != expected) {
            bad_file(name, verb, " a width of ", found, ", but ", name_, " needs ", expected);
        }
    };
    check(" takes", layer.input_dim, input_dim);
    check(" gives", layer.output_dim, output_dim);
    return layer;
}

}  // namespace unity
