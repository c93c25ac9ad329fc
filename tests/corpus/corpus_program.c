/* Calls each function for corpus work on the tiny model, and prints a line for each result. */
#include <stdio.h>
#include <stdlib.h>
#include <unity.h>

static void check(unity_status status) {
    if (!status) return;
    fprintf(stderr, "%s\n", unity_last_error());
    exit(1);
}

static void print_texts(unity_result* result) {
    for (size_t i = 0; i < unity_result_size(result); ++i) puts(unity_result_get(result, i)->text);
    unity_result_free(result);
}

static void print_values(unity_result* result, size_t index) {
    const unity_embedding* embedding = unity_result_embedding(result, index);
    for (int64_t i = 0; i < embedding->num_rows * embedding->dim; ++i) {
        printf("%.9g ", embedding->values[i]);
    }
    puts("");
    unity_result_free(result);
}

int main(int argc, char** argv) {
    if (argc != 2) return 2;
    unity_model* model = NULL;
    unity_context* context = NULL;
    check(unity_model_load(argv[1], &model));
    check(unity_context_new(model, 1, &context));
    const char* sources[] = {"Three blue birds sing.", "Red."};
    const char* targets[] = {"Trois oiseaux bleus chantent.", "Vert."};

    unity_options options = unity_model_options(model);
    const char* languages[] = {"fra", "deu", NULL};
    options.tgt_langs = languages;
    unity_result* result = NULL;
    check(unity_translate_text(context, sources, 1, &options, &result));
    print_texts(result);

    options.tgt_lang = "fra";
    options.tgt_langs = NULL;
    unity_result* scores = NULL;
    check(unity_score(context, sources, targets, 2, &options, &scores));

    const char* ban[] = {"trois", NULL};
    const char* entries[] = {"birds", "moineaux", NULL};
    unity_glossary* glossary = NULL;
    check(unity_glossary_new(entries, &glossary));
    options.ban = ban;
    options.glossary = glossary;
    check(unity_translate_text(context, sources, 1, &options, &result));
    print_texts(result);

    check(unity_embed_text(context, sources, 2, NULL, &result));
    print_values(result, 1);

    static float samples[UNITY_SAMPLE_RATE / 2];
    for (int i = 0; i < UNITY_SAMPLE_RATE / 2; ++i) samples[i] = (i * i % 251) / 256.f;
    unity_embed_options frames = unity_model_embed_options(model);
    frames.layer = 1;
    frames.pooling = UNITY_POOL_NONE;
    check(unity_embed_audio(context, samples, UNITY_SAMPLE_RATE / 2, &frames, &result));
    print_values(result, 0);

    const char* lone_term[] = {"birds", NULL};
    unity_glossary_free(glossary);
    if (unity_glossary_new(lone_term, &glossary)) puts(unity_last_error());

    unity_context_free(context);
    unity_model_free(model);

    /* A result outlives later calls and its model, and has no item of another kind. */
    if (unity_result_get(scores, 0) || unity_result_score(scores, 2)) return 1;
    printf("%.9g %.9g\n", unity_result_score(scores, 0)->log_prob,
           unity_result_score(scores, 1)->log_prob);
    unity_result_free(scores);
    return 0;
}
