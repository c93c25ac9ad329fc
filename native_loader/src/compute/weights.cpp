#include "compute/weights.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>
#include <utility>

#include "base/sizes.h"

namespace unity {
namespace {

constexpr size_t tensors_per_context = 256;
constexpr size_t max_listed = 40;

Shape squeezed(Shape shape) {
    shape.erase(std::remove(shape.begin(), shape.end(), 1), shape.end());
    return shape;
}

int64_t count_elements(const Shape& shape) {
    return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

std::string to_text(const Shape& shape) {
    std::string text;
    for (const int64_t extent : shape) text += concat(text.empty() ? "" : ", ", extent);
    return "(" + text + ")";
}

std::string listing(const char* title, const std::set<std::string>& items) {
    if (items.empty()) return "";
    std::string text = concat("\n  ", title, " (", items.size(), "):");
    size_t listed = 0;
    for (const std::string& item : items) {
        if (listed == max_listed) {
            return concat(text, "\n    and ", items.size() - max_listed, " more");
        }
        text += "\n    " + item;
        ++listed;
    }
    return text;
}

}  // namespace

const StoredTensor* Weights::claim(const std::string& name, const Shape& shape, bool is_weight) {
    auto found = file_.tensors.find(name);
    const auto* owner = file_.metadata.get<std::string>("unity.ties." + name);
    if (found == file_.tensors.end() && owner) found = file_.tensors.find(*owner);
    if (found == file_.tensors.end()) {
        missing_.insert(name);
        return nullptr;
    }
    const StoredTensor& stored = found->second;
    claimed_.insert(&stored);
    // A quantized convolution is stored as a matrix, since its last axis is shorter than a block.
    const Shape expected = shape.size() == 3 && ggml_is_quantized(stored.type)
                               ? Shape{shape[0], shape[1] * shape[2]}
                               : shape;
    if (squeezed(stored.shape) != squeezed(expected)) {
        misshapen_.insert(
            concat(name, ": expected ", to_text(shape), ", found ", to_text(stored.shape)));
        return nullptr;
    }
    if (is_weight &&
        (!is_weight_type(stored.type) || expected.back() % ggml_blck_size(stored.type))) {
        misshapen_.insert(concat(name, ": cannot be of type ", ggml_type_name(stored.type)));
        return nullptr;
    }
    return &stored;
}

const Matrix* Weights::matrix(const std::string& name, const Shape& shape) {
    const StoredTensor* stored = claim(name, shape, true);
    if (!stored) return nullptr;
    const int64_t num_rows = shape[0], row_size = count_elements(shape) / num_rows;
    // Layers that are tied to one tensor share its matrix.
    const auto [entry, is_new] =
        matrices_.try_emplace({stored, num_rows}, name, *stored, num_rows, row_size, arena_);
    if (!is_new) entry->second.is_tied = true;
    return &entry->second;
}

std::vector<float> Weights::values(const std::string& name, const Shape& shape) {
    // Ties are not followed here. The values are copied, so ties would let a small file ask for any
    // amount of memory.
    if (!file_.tensors.count(name)) {
        missing_.insert(name);
        return {};
    }
    const StoredTensor* stored = claim(name, shape, true);
    if (!stored) return {};
    std::vector<float> widened(checked_size(count_elements(shape)));
    std::vector<char> scratch;
    decode_row(stored->type, stored->data->read(0, stored->data->size, scratch), widened.size(),
               widened.data());
    return widened;
}

ggml_context* Weights::context_with_room() {
    const size_t context_bytes = tensors_per_context * ggml_tensor_overhead();
    if (contexts_.empty() || ggml_used_mem(contexts_.back().get()) == context_bytes) {
        contexts_.push_back(new_context(context_bytes));
    }
    return contexts_.back().get();
}

Tensor* Weights::constant(const std::vector<float>& values) {
    if (values.empty()) return nullptr;
    Tensor* tensor = ggml_new_tensor_1d(context_with_room(), GGML_TYPE_F32, values.size());
    unplaced_constants_.emplace_back(tensor, values);
    constant_bytes_ += ggml_nbytes(tensor);
    return tensor;
}

size_t Weights::size_bytes() const {
    size_t total = constant_bytes_;
    for (const auto& [key, matrix] : matrices_) total += matrix.num_rows * matrix.row_bytes;
    return total;
}

void Weights::place_on(const Device& device) {
    if (device.handle) {
        for (auto& [key, matrix] : matrices_) {
            matrix.place_on_device = ggml_new_tensor_2d(context_with_room(), matrix.type,
                                                        matrix.row_size, matrix.num_rows);
        }
    }
    for (const Context& context : contexts_) {
        buffers_.push_back(allocate(context.get(), device.memory()));
    }
    for (const auto& [tensor, values] : std::exchange(unplaced_constants_, {})) {
        ggml_backend_tensor_set(tensor, values.data(), 0, ggml_nbytes(tensor));
    }
}

void Weights::preload(const Share& share) const {
    for (const auto& [key, matrix] : matrices_) matrix.preload(share);
}

void Weights::ignore(const std::string& name, const Shape& shape) {
    claim(name, shape, false);
}

void Weights::ignore_all_under(const std::string& layer) {
    // '/' is the character after '.', so this range has every name that starts with "layer.".
    const auto end = file_.tensors.lower_bound(layer + "/");
    for (auto each = file_.tensors.lower_bound(layer + "."); each != end; ++each) {
        claimed_.insert(&each->second);
    }
}

void Weights::check() const {
    std::set<std::string> unexpected;
    for (const auto& [name, stored] : file_.tensors) {
        if (!claimed_.count(&stored)) unexpected.insert(name);
    }
    const std::string problems = listing("missing", missing_) + listing("unexpected", unexpected) +
                                 listing("misshapen", misshapen_);
    if (!problems.empty()) bad_file("the tensors do not match the model's config", problems);
}

}  // namespace unity
