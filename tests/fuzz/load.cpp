// libFuzzer's target: loads its input as a model file and, if that works, runs some of the model.
#include <unity.h>

#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "file/checksums.h"

namespace {

// Calls a function that gives a result, and frees that.
template <class Function, class... Arguments>
void call(Function function, Arguments... arguments) {
    unity_result* result;
    function(arguments..., &result);
    unity_result_free(result);
}

void run_layer(unity_context* context, const char* name) {
    static const std::vector<float> values(3 * 256, 0.25f);
    static const int32_t tokens[] = {2, 0, 5};
    unity_array inputs[2] = {{UNITY_INT32, 1, {3}, tokens, nullptr}};
    call(unity_forward, context, name, inputs, 1, nullptr, nullptr);
    for (const int64_t width : {8, 32}) {
        inputs[0] = inputs[1] = {UNITY_FLOAT32, 2, {3, width}, values.data(), nullptr};
        for (const size_t count : {1, 2})
            call(unity_forward, context, name, inputs, count, nullptr, nullptr);
    }
}

void run_whole(const unity_model* model, unity_context* context) {
    unity_options options = unity_model_options(nullptr);
    options.beam_size = options.max_length = 2;
    options.raw = true;
    unity_model_language(model, 0, &options.tgt_lang);
    const char* text = "A b\xc3\xa9.";
    static const std::vector<float> samples(1600, 0.1f);
    call(unity_translate_text, context, &text, 1, &options);
    call(unity_translate_audio, context, samples.data(), samples.size(), &options);

    options.speak = true;
    unity_model_spoken_language(model, 0, &options.tgt_lang);
    call(unity_translate_text, context, &text, 1, &options);
    const int32_t units[] = {0, 3, 1};
    call(unity_vocode, context, units, 3, "eng", -1);

    unity_generate_options settings = unity_model_generate_options(nullptr);
    settings.max_tokens = 3;
    settings.seed = 0;
    settings.draft = model;
    const unity_text prompt{text, nullptr, 0};
    call(unity_generate, context, &prompt, 1, &settings);
}

// Makes the file's checksums right, or hardly any mutation would get past them.
void reseal(std::string& bytes) {
    try {
        const unity::ModelFile file({"the input", bytes.data(), -1, 0, bytes.size()});
        const unity::Part& part = file.parts.front();
        std::vector<uint32_t> table = unity::Survey(part, [](int64_t count, const auto& task) {
                                          for (int64_t number = 0; number < count; ++number)
                                              task(number);
                                      }).checksums;
        const size_t size = part.checksums.size();
        table.resize(size / sizeof(uint32_t));
        if (size) std::memcpy(&bytes[bytes.size() - size], table.data(), size);
    } catch (const unity::Error&) {  // Loading will refuse it too.
    }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    std::string bytes(data, data + size);
    reseal(bytes);

    unity_load_options load{};
    load.struct_size = sizeof(load);
    load.origin = UNITY_FROM_BUFFER;
    load.buffer = bytes.data();
    load.size_bytes = bytes.size();
    unity_model* model;
    if (unity_model_open(&load, &model)) return 0;
    // The input picks the kernels and the layers, so that a crash can be repeated.
    size_t choice = 0;
    for (size_t i = 0; i < size; ++i) choice = choice * 31 + data[i];
    setenv("UNITY_KERNELS", choice % 2 ? "ggml" : "", 1);
    unity_context* context;
    if (unity_context_new(model, 1, &context) == UNITY_OK) {
        const size_t count = unity_model_num_layers(model);
        for (size_t i = choice / 2 % 8; i < count; i += 8)
            run_layer(context, unity_model_layer_name(model, i));
        run_whole(model, context);
        unity_context_free(context);
    }
    unity_model_free(model);
    return 0;
}
