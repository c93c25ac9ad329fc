// Loads a whole file with ggml's own reader, and prints the type and shape of one tensor.
#include <ggml.h>
#include <gguf.h>

#include <iostream>

int main(int, char** argv) {
    ggml_context* tensors = nullptr;
    if (!gguf_init_from_file(argv[1], {false, &tensors})) return 1;
    const ggml_tensor* tensor = ggml_get_tensor(tensors, argv[2]);
    std::cout << ggml_type_name(tensor->type) << ' ' << tensor->ne[0] << ' ' << tensor->ne[1]
              << '\n';
}
