/* Translates sentences.
 *
 *     translate MODEL FROM TO TEXT...
 */
#include <stdio.h>
#include <unity.h>

int main(int argc, char** argv) {
    if (argc < 5) {
        fprintf(stderr, "usage: %s MODEL FROM TO TEXT...\n", argv[0]);
        return 2;
    }
    unity_model* model = NULL;
    if (unity_model_load(argv[1], &model)) {
        fprintf(stderr, "%s\n", unity_last_error());
        return 1;
    }
    unity_options options = unity_model_options(model);
    options.src_lang = argv[2];
    options.tgt_lang = argv[3];

    unity_context* context = NULL;
    unity_result* result = NULL;
    const char* const* texts = (const char* const*)argv + 4;
    unity_status status = unity_context_new(model, 0, &context);
    if (!status) status = unity_translate_text(context, texts, argc - 4, &options, &result);
    if (status && status != UNITY_ERROR_ITEMS) fprintf(stderr, "%s\n", unity_last_error());
    for (size_t i = 0; i < unity_result_size(result); ++i) {
        /* A text that failed has an empty translation, so the others keep their lines. */
        if (unity_result_status(result, i))
            fprintf(stderr, "text %zu: %s\n", i + 1, unity_last_error());
        const unity_translation* translation = unity_result_get(result, i);
        for (size_t w = 0; w < translation->num_warnings; ++w) {
            fprintf(stderr, "warning: %s\n", translation->warnings[w]);
        }
        printf("%s\n", translation->text);
    }
    unity_result_free(result);
    unity_context_free(context);
    unity_model_free(model);
    return status != UNITY_OK;
}
