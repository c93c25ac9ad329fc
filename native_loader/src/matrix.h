#pragma once

#include <memory>
#include <mutex>

#include "file/model_file.h"
#include "graph.h"
#include "kernels/kernels.h"

namespace unity {

// `row` need not be aligned.
void decode_row(ggml_type type, std::string_view row, int64_t size, float* values);

// A weight matrix in a mapped file. Each form that a kernel needs is made on first use, and the
// file's pages are then released, so a job holds only the weights that it uses, and those once.
class Matrix {
  public:
    Matrix(const ModelFile& file, std::string name, const StoredTensor& stored, int64_t num_rows,
           int64_t row_size);

    int64_t num_rows() const { return num_rows_; }

    // f32 `[row_size, indices]`. The indices must be valid.
    ggml_tensor* rows(Graph& graph, ggml_tensor* indices) const;

    // The matrix times each position of `x`, plus `bias` if that is not null.
    ggml_tensor* project(Graph& graph, ggml_tensor* x, ggml_tensor* bias) const;

    // Whether the next two can be used.
    bool has_rough_form(const Graph& graph) const;
    // As `project`, from the high four bits of each weight.
    ggml_tensor* project_roughly(Graph& graph, ggml_tensor* x, ggml_tensor* bias) const;
    // The exact products of some rows with one input.
    std::vector<float> project_rows(const Kernels& kernels, const float* x,
                                    const std::vector<int32_t>& rows) const;

  private:
    template <class Form>
    class Lazy {
      public:
        template <class Make>
        const Form& get(const Make& make) const {
            const std::lock_guard lock(mutex_);
            if (!form_) form_ = make();
            return *form_;
        }

      private:
        mutable std::mutex mutex_;
        mutable std::unique_ptr<Form> form_;
    };

    struct Plain {
        ggml_context_ptr context;
        ggml_backend_buffer_ptr buffer;
        ggml_tensor* tensor;
    };

    std::string_view stored_rows(int64_t first, int64_t count) const;
    std::unique_ptr<Plain> make_plain() const;
    std::unique_ptr<PageBuffer> make_tiles(const TileKernel& kernel) const;
    ggml_tensor* project_tiled(Graph& graph, ggml_tensor* x, ggml_tensor* bias, bool rough) const;
    ggml_tensor* multiply(Graph& graph, const void* weights, int64_t strip_bytes,
                          ggml_tensor* inputs, ggml_tensor* bias,
                          void (*kernel)(const Product&)) const;

    const ModelFile& file_;
    std::string name_;
    const StoredTensor& stored_;
    int64_t num_rows_;
    int64_t row_size_;
    Lazy<Plain> plain_;
    Lazy<PageBuffer> tiles_;
    Lazy<PageBuffer> rough_tiles_;
};

}  // namespace unity
