#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <typeindex>

#include "compute/page_arena.h"
#include "compute/tensor.h"
#include "compute/tensor_copy.h"
#include "file/model_file.h"

namespace unity {

// Decodes a row of `size` weights into `values`. `row` need not be aligned.
void decode_row(ggml_type type, std::string_view row, int64_t size, float* values);

// A weight matrix. It stays in the file until its first use, when an implementation of `Ops` either
// converts it to the form that it needs, or keeps it as it is stored. A job therefore holds only
// the weights that it uses, and only one copy of them.
class Matrix {
  public:
    Matrix(std::string full_name, const StoredTensor& stored, int64_t rows, int64_t columns,
           PageArena& shared_arena)
        : name(std::move(full_name)),
          type(stored.type),
          num_rows(rows),
          row_size(columns),
          row_bytes(stored.data->size / rows),
          arena(shared_arena),
          data_(*stored.data) {}

    // Returns a copy that reads the stored rows as they are wanted, and keeps them. Thread-safe.
    const TensorCopy& kept_rows() const;
    // Returns all the stored rows, aligned to a cache line, and keeps them. Thread-safe.
    std::string_view keep_whole(const Share& share) const;
    // Reads the stored rows now, unless they have been converted already, so that no later use of
    // the matrix needs the file. Thread-safe.
    void preload(const Share& share) const;

    // Returns the matrix as a `Form`. The first call constructs that from the matrix and
    // `arguments`, and later calls return the same object. Thread-safe.
    template <class Form, class... Arguments>
    const Form& as(Arguments&&... arguments) const {
        const std::lock_guard lock(forms_mutex_);
        std::shared_ptr<const void>& form = forms_[typeid(Form)];
        if (form) return *static_cast<const Form*>(form.get());
        // Each attempt takes memory from the arena, so one that the file failed is not repeated.
        if (failure_) throw *failure_;
        try {
            form = std::make_shared<const Form>(*this, arguments...);
        } catch (const Error& error) {
            if (error.status == UNITY_ERROR_CHANGED) failure_ = error;
            throw;
        }
        return *static_cast<const Form*>(form.get());
    }

    // The next two are for the constructor of a form.

    // Returns at most `count` stored rows, without keeping them. They may lie in `scratch`.
    std::string_view read_rows(int64_t first, int64_t count, std::vector<char>& scratch) const;
    // Frees the rows that `preload` read, unless something else needs them.
    void release() const;

    const std::string name;
    const ggml_type type;
    const int64_t num_rows;
    const int64_t row_size;
    const size_t row_bytes;
    PageArena& arena;  // Memory for the forms that `as` makes.
    // Whether several layers share the matrix. On the CPU, they may need it in different forms.
    bool is_tied = false;
    // If the model is on a GPU, this is the memory for the matrix there. Its first use fills it.
    Tensor* place_on_device = nullptr;

  private:
    const TensorCopy& keep(PageArena* memory) const;

    const TensorData& data_;

    mutable std::mutex forms_mutex_;
    mutable std::map<std::type_index, std::shared_ptr<const void>> forms_;
    mutable std::optional<Error> failure_;

    mutable std::mutex copy_mutex_;
    mutable std::shared_ptr<const TensorCopy> copy_;
    mutable bool is_kept_ = false;
    mutable bool is_released_ = false;
};

}  // namespace unity
