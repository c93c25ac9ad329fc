// libFuzzer's target: loads its input as a model file and, if that works, runs some of the model.
#include <sys/mman.h>
#include <unistd.h>
#include <unity.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "file/checksums.h"

namespace {

void run_layer(unity_context* context, const char* name) {
    static const std::vector<float> values(3 * 256, 0.25f);
    static const int32_t tokens[] = {2, 0, 5};
    unity_array output, inputs[2] = {{UNITY_INT32, 1, {3}, tokens, nullptr}};
    unity_forward(context, name, inputs, 1, nullptr, nullptr, &output);
    for (const int64_t width : {8, 32}) {
        inputs[0] = inputs[1] = {UNITY_FLOAT32, 2, {3, width}, values.data(), nullptr};
        for (const size_t count : {1, 2})
            unity_forward(context, name, inputs, count, nullptr, nullptr, &output);
    }
}

void run_whole(const unity_model* model, unity_context* context) {
    unity_options options = unity_default_options();
    options.beam_size = options.max_length = 2;
    options.raw = true;
    unity_model_language(model, 0, &options.tgt_lang);
    const char* text = "A b\xc3\xa9.";
    static const std::vector<float> samples(1600, 0.1f);
    unity_result* result = nullptr;
    unity_translate_text(context, &text, 1, &options, &result);
    unity_result_free(result);
    unity_translate_audio(context, samples.data(), samples.size(), &options, &result);
    unity_result_free(result);

    options.speak = true;
    unity_model_spoken_language(model, 0, &options.tgt_lang);
    unity_translate_text(context, &text, 1, &options, &result);
    unity_result_free(result);
    const int32_t units[] = {0, 3, 1};
    const float* sound;
    size_t num_samples;
    unity_vocode(context, units, 3, "eng", -1, &sound, &num_samples);

    unity_generate_options settings = unity_default_generate_options();
    settings.max_tokens = 3;
    settings.seed = 0;
    settings.draft = model;
    const unity_text prompt{text, nullptr, 0};
    const unity_generation* generated;
    unity_generate(context, &prompt, 1, &settings, &generated);
}

// Makes the file's checksums right, or hardly any mutation would get past them.
void reseal(int descriptor, const std::string& path) {
    try {
        const unity::ModelFile file(path);
        const unity::Part& part = file.parts.front();
        std::vector<uint32_t> table = unity::Survey(part, [](int64_t count, const auto& task) {
                                          for (int64_t number = 0; number < count; ++number)
                                              task(number);
                                      }).checksums;
        const size_t size = part.checksums.size();
        table.resize(size / sizeof(uint32_t));
        if (pwrite(descriptor, table.data(), size, part.file.size() - size) < 0) std::abort();
    } catch (const unity::Error&) {  // Loading will refuse it too.
    }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    static const int file = memfd_create("model", 0);
    if (ftruncate(file, size) != 0 || pwrite(file, data, size, 0) != ssize_t(size)) return 0;

    const std::string path = "/proc/self/fd/" + std::to_string(file);
    reseal(file, path);

    unity_model* model;
    if (unity_model_load(path.c_str(), &model)) return 0;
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
