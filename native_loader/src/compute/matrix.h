#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <typeindex>

#include "compute/page_arena.h"
#include "compute/tensor.h"
#include "file/model_file.h"

namespace unity {

// Decodes a row of `size` weights into `values`. `row` need not be aligned.
void decode_row(ggml_type type, std::string_view row, int64_t size, float* values);

// A weight matrix in a mapped file. On first use, an implementation of `Ops` converts it to the
// form that it needs, and releases the file's pages. A job therefore holds only the weights that it
// uses, and only one copy of them.
class Matrix {
  public:
    // How much of the file to read before releasing its pages.
    static constexpr int64_t step_bytes = 8 << 20;

    Matrix(std::string full_name, const StoredTensor& stored, int64_t rows, int64_t columns,
           bool has_aligned_data, PageArena& shared_arena)
        : name(std::move(full_name)),
          type(stored.type),
          data(stored.data),
          num_rows(rows),
          row_size(columns),
          is_aligned(has_aligned_data),
          arena(shared_arena) {}

    // Returns the bytes of at most `count` rows, as the file stores them.
    std::string_view stored_rows(int64_t first, int64_t count) const {
        const size_t row_bytes = data.size() / num_rows;
        return data.substr(first * row_bytes, count * row_bytes);
    }

    // Returns the matrix as a `Form`. The first call constructs that from the matrix and
    // `arguments`, and later calls return the same object. Thread-safe.
    template <class Form, class... Arguments>
    const Form& as(Arguments&&... arguments) const {
        const std::lock_guard lock(mutex_);
        std::shared_ptr<const void>& form = forms_[typeid(Form)];
        if (!form) form = std::make_shared<const Form>(*this, arguments...);
        return *static_cast<const Form*>(form.get());
    }

    const std::string name;
    const ggml_type type;
    const std::string_view data;
    const int64_t num_rows;
    const int64_t row_size;
    const bool is_aligned;  // Whether ggml can use `data` in place.
    PageArena& arena;       // Memory for the forms that `as` makes.
    // If the model is on a GPU, this is the memory for the matrix there. Its first use fills it.
    Tensor* place_on_device = nullptr;

  private:
    mutable std::mutex mutex_;
    mutable std::map<std::type_index, std::shared_ptr<const void>> forms_;
};

}  // namespace unity
