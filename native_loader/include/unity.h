/* The unity-ggml runtime.
 *
 * A model is immutable, and any number of threads may share one. A context holds threads and
 * scratch memory. It serves one caller at a time, as does a state, and a second caller gets an
 * error. On the CPU, all three work in the child of a fork, if no call was running at the fork.
 * Strings are UTF-8. No call aborts on bad input or a lack of memory: it returns a status, and
 * unity_last_error() has the message.
 *
 * Whatever a call makes comes in a unity_result, which the caller frees. Whatever describes a model
 * or a context belongs to that.
 *
 * A structure of options starts with its size, because later releases add fields at its end. Fields
 * that a caller's older structure lacks keep their defaults, and a newer structure is refused.
 */
#ifndef UNITY_H
#define UNITY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(_WIN32) && defined(UNITY_BUILDING)
#define UNITY_API __declspec(dllexport)
#elif defined(_WIN32)
#define UNITY_API __declspec(dllimport)
#else
#define UNITY_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct unity_model unity_model;
typedef struct unity_context unity_context;
typedef struct unity_state unity_state;
typedef struct unity_result unity_result;
typedef struct unity_glossary unity_glossary;

typedef enum unity_status {
    UNITY_OK = 0,
    UNITY_ERROR_SYSTEM = 1,  /* The file cannot be opened, or there is too little memory. */
    UNITY_ERROR_FILE = 2,    /* The file is damaged, or not a model that this release runs. */
    UNITY_ERROR_INPUT = 3,   /* An argument is wrong. */
    UNITY_CANCELLED = 4,     /* unity_context_cancel() was called, or a callback gave up. */
    UNITY_ERROR_DEVICE = 5,  /* A GPU is absent, too small, or has failed. */
    UNITY_ERROR_CHANGED = 6, /* The file was overwritten while the model still needed it. */
    UNITY_ERROR_ITEMS = 7,   /* Some items failed, and the rest are done. The result says which. */
} unity_status;

UNITY_API const char* unity_version(void);

/* Returns the message of this thread's last failed call. It is valid until the next failure. */
UNITY_API const char* unity_last_error(void);

/* ---- Results ---- */

/* A result has an item for each input of its call, in their order. Functions such as
 * unity_result_get() and unity_result_score() return an item, or NULL if the result has none of
 * their kind at that index. Everything reached from an item lasts until the result is freed, even
 * if the model goes first.
 *
 * A call that fails sets its result to NULL, except with UNITY_ERROR_ITEMS. Every function here
 * accepts a NULL result, so free it whatever the status. */
UNITY_API size_t unity_result_size(const unity_result* result);
UNITY_API void unity_result_free(unity_result* result);

/* Returns the status of one item. If that failed, it is empty, and unity_last_error() now says why.
 *
 * In unity_translate_text(), unity_score() and unity_embed_text(), a text fails alone if the model
 * cannot take it (UNITY_ERROR_INPUT), or if it has over 1 kB and memory runs out even when it is
 * run by itself (UNITY_ERROR_SYSTEM). Any other failure, such as a wrong option, fails the call. */
UNITY_API unity_status unity_result_status(const unity_result* result, size_t index);

/* ---- Devices ---- */

/* Returns the name of the back end at `index`, or NULL past the last. The first is "cpu", and the
 * rest are those of "cuda", "metal" and "vulkan" that this build has. */
UNITY_API const char* unity_back_end(size_t index);

typedef struct unity_device {
    const char* name; /* "cpu", or a back end and a number, as in "cuda:0". */
    const char* description;
    uint64_t free_bytes; /* For the CPU, this is the same as `total_bytes`. */
    uint64_t total_bytes;
} unity_device;

/* Describes the device at `index`. The CPU is first, and past the last device the name is NULL. The
 * strings belong to the library. */
UNITY_API unity_status unity_device_get(size_t index, unity_device* device);

/* Fails, and says why, if unity_model_open() would find no device of this name. */
UNITY_API unity_status unity_device_check(const char* name);

/* ---- Models ---- */

/* A vocabulary of byte-level BPE, which a caller can give for a file that has no merges. */
typedef struct unity_vocabulary {
    const char* const* pieces; /* With each byte spelled as GPT-2 spells it. */
    const char* types;         /* 1: normal, 3: special, 4: added, 5: padding. */
    size_t num_tokens;
    const char* merges;   /* One pair of pieces to a line. */
    const char* pipeline; /* Normalizers and added tokens, encoded as in a model file. */
    size_t pipeline_bytes;
} unity_vocabulary;

typedef enum unity_origin {
    UNITY_FROM_PATH = 0,
    UNITY_FROM_DESCRIPTOR = 1,
    UNITY_FROM_BUFFER = 2,
} unity_origin;

/* Set `struct_size` to sizeof(unity_load_options). Every other field defaults to zero. */
typedef struct unity_load_options {
    size_t struct_size;
    const char* path; /* A split GGUF loads only from the path of its first part. */
    /* NULL means "cpu". A back end's name means its first GPU. "auto" means the best GPU that has
     * room for the weights, or else the CPU. */
    const char* device;
    int32_t origin;     /* A unity_origin. It says which of the three fields is used. */
    int32_t descriptor; /* Of a regular file. The model keeps a duplicate, so you may close it. */
    /* This is not copied. Keep it until the model and its contexts are freed, or at least until
     * unity_model_preload() returns, after which only unity_model_check() reads it. */
    const void* buffer;
    /* Where the model lies in the file or the buffer. For a file, a size of 0 means the rest. If
     * other data follows the model, give its exact size. Neither need be aligned. */
    uint64_t offset_bytes;
    uint64_t size_bytes;
    const unity_vocabulary* vocabulary; /* A language model uses a copy in place of its own. */
} unity_load_options;

/* Loads a .ggml, GGUF or legacy MPT file. This reads the whole file, and refuses one that was cut
 * short or whose checksums are wrong. A 32-bit process refuses one of over 2 GiB at once,
 * with UNITY_ERROR_SYSTEM.
 *
 * The file stays open, and each weight is read into memory when it is first needed. If the file has
 * been overwritten by then, that call fails with UNITY_ERROR_CHANGED. */
UNITY_API unity_status unity_model_open(const unity_load_options* options, unity_model** model);

/* Short for unity_model_open() with only a path. */
static inline unity_status unity_model_load(const char* path, unity_model** model) {
    const unity_load_options options = {sizeof(options), path, NULL, 0, 0, NULL, 0, 0, NULL};
    return unity_model_open(&options, model);
}

/* Returns the name of the device that the model is on. The string belongs to the model. */
UNITY_API const char* unity_model_device(const unity_model* model);

/* Reads into memory every weight that is not there yet. The model then goes on unchanged, whatever
 * happens to its file. Call it in a program that runs for long. */
UNITY_API unity_status unity_model_preload(const unity_model* model);

/* Checks the file again, as loading did, and fails with the names of the tensors whose checksums
 * are wrong. A file that another program wrote has none, so it passes with `has_checksums` false.
 */
UNITY_API unity_status unity_model_check(const unity_model* model, bool* has_checksums);

/* Accepts NULL. The weights stay in memory until all the contexts of the model are freed too. */
UNITY_API void unity_model_free(unity_model* model);

/* These list the layers that unity_forward() runs. The strings belong to the model, and are NULL if
 * `index` is out of range. */
UNITY_API size_t unity_model_num_layers(const unity_model* model);
UNITY_API const char* unity_model_layer_name(const unity_model* model, size_t index);
UNITY_API const char* unity_model_layer_kind(const unity_model* model, size_t index);

typedef enum unity_section {
    UNITY_HPARAMS = 0,
    UNITY_LAYER_CONFIG = 1,
    UNITY_GENERATION = 2, /* The settings that came with the model, under the options' names. */
    UNITY_PROTOCOL = 3,   /* How to talk to the model, under the keys of docs/formats.md. */
} unity_section;

typedef enum unity_value_type {
    UNITY_VALUE_BOOL = 0,
    UNITY_VALUE_INTEGER = 1,
    UNITY_VALUE_REAL = 2,
    UNITY_VALUE_TEXT = 3,
} unity_value_type;

typedef struct unity_config_entry {
    const char* key;
    unity_value_type type;
    int64_t integer; /* Holds a boolean too. */
    double real;
    const char* text;
} unity_config_entry;

UNITY_API size_t unity_model_config_size(const unity_model* model, unity_section section);

/* Fills in the entry at `index` of a section. Its strings belong to the model. */
UNITY_API unity_status unity_model_config_entry(const unity_model* model, unity_section section,
                                                size_t index, unity_config_entry* entry);

/* ---- Running layers ---- */

/* Makes a context for running the model. If `num_threads` is 0, it uses every core that the process
 * may run on. A GPU needs only one thread. */
UNITY_API unity_status unity_context_new(const unity_model* model, int32_t num_threads,
                                         unity_context** context);
UNITY_API void unity_context_free(unity_context* context);

/* Returns how many threads the context uses, which is never more than the process has cores. */
UNITY_API int32_t unity_context_num_threads(const unity_context* context);

/* Returns the name of the kernels that the context runs. On a GPU, that is its back end. On the
 * CPU, it is one of "avx512_vnni", "avx_vnni", "avx512", "avx2", "neon_i8mm", "neon_dotprod",
 * "wasm_relaxed", "wasm_simd" and "ggml": the best that the CPU runs, unless the environment
 * variable UNITY_KERNELS named one when the context was made. UNITY_KERNELS=portable uses ggml's
 * kernels, and so is reported as "ggml". */
UNITY_API const char* unity_context_kernels(const unity_context* context);

/* Counts what a context has done so far. The last two fields stay 0 on the CPU. */
typedef struct unity_usage {
    int64_t num_graphs;
    int64_t num_reused_graphs; /* Graphs that were the same as the one before. */
    int64_t bytes_fetched;     /* Bytes of results that were copied from the GPU. */
} unity_usage;

UNITY_API unity_usage unity_context_usage(const unity_context* context);

/* Returns the operation at `index` among those that the CPU ran because the GPU could not, or NULL
 * past the last. Only the first 16 are listed. The strings belong to the context. */
UNITY_API const char* unity_context_fallback(const unity_context* context, size_t index);

/* Makes the context's running call return UNITY_CANCELLED, or its next call if none is running.
 * This is the only function that another thread or a signal handler may call on a context in
 * use. */
UNITY_API void unity_context_cancel(unity_context* context);

/* This is asked after each small step of a call, on any of the context's threads, so it must be
 * quick. Return false to cancel the call. It serves a program that has only one thread. */
typedef bool (*unity_keep_going)(void* user);

/* Sets the function that the context's later calls ask. NULL removes it. */
UNITY_API void unity_context_poll(unity_context* context, unity_keep_going keep_going, void* user);

/* An observer is called with the inputs of each product with a weight matrix, on one of the
 * context's threads. Padded positions are included. The pointers last only for the call. */
typedef void (*unity_observer)(void* user, const char* weight_name, const float* inputs,
                               int64_t num_rows, int64_t row_size);

/* Sets the observer of the context's later calls. NULL removes it. */
UNITY_API void unity_context_observe(unity_context* context, unity_observer observe, void* user);

/* Makes a state, which lets a batch go through one layer a few steps at a time. It remembers the
 * keys, the values and the position that the batch has reached. Every context that uses it must run
 * the same kernels. */
UNITY_API unity_status unity_state_new(unity_state** state);
UNITY_API void unity_state_free(unity_state* state);

/* Makes sequence i continue the old sequence order[i]. Sequences may be repeated or dropped. */
UNITY_API unity_status unity_state_reorder(unity_state* state, const int32_t* order, size_t size);

typedef enum unity_dtype { UNITY_FLOAT32 = 0, UNITY_INT32 = 1 } unity_dtype;

/* A contiguous array: features are [batch, time, dim], token ids [batch, time], and 16 kHz samples
 * in [-1, 1] are [batch, samples]. Leading axes may be left out. */
typedef struct unity_array {
    unity_dtype dtype;
    int32_t rank;
    int64_t shape[4];
    const void* data;
    const int32_t* seq_lens; /* The unpadded length of each sequence, or NULL if none is padded. */
} unity_array;

/* Runs the layer `name`. A second input is what attention looks at: keys, or the encoder's output.
 *
 * `state` may be NULL. With one, the first input holds only the new steps, and the second is read
 * on the first call only. `output_name` is NULL for the layer's result; attention also has
 * "attn_weights", "keys" and "values", and "fbank" has "log_mel". The result has one array. */
UNITY_API unity_status unity_forward(unity_context* context, const char* name,
                                     const unity_array* inputs, size_t num_inputs,
                                     unity_state* state, const char* output_name,
                                     unity_result** result);
UNITY_API const unity_array* unity_result_array(const unity_result* result, size_t index);

/* ---- Translating ---- */

struct unity_segment;

/* The options for translating. Start from unity_model_options(), or pass NULL for just those. */
typedef struct unity_options {
    size_t struct_size;
    /* A language is named by a code of either model family, a two-letter code, or its English name.
     * Text needs `tgt_lang`, and `src_lang` defaults to the model's. Speech with no `tgt_lang` is
     * transcribed, in `src_lang` or else in the likeliest language. */
    const char* src_lang;
    const char* tgt_lang;
    const char* prefix; /* Text that each output must start with, or NULL. */
    bool raw;           /* Acts as fairseq2 does: no splitting, guards or second tries. */

    int32_t beam_size; /* Whisper's default is 0, which means 5, or 1 with `raw`. */
    int32_t n_best;
    int32_t min_length; /* These two count generated tokens, the EOS included. */
    int32_t max_length; /* If 0: soft_max_a * the source's tokens or frames + soft_max_b. */
    float soft_max_a;
    int32_t soft_max_b;
    int32_t max_seq_len; /* The hard limit, which counts the prefix too. If 0, the model's. */
    float len_penalty;
    bool normalize_scores; /* Divides a score by (number of tokens - 1) ^ len_penalty. */
    float unk_penalty;
    bool forbid_unk;
    int32_t no_repeat_ngram;    /* If not 0, no run of this many tokens occurs twice. */
    int32_t early_stop_window;  /* If not 0, stops after this many tokens in a row... */
    float early_stop_threshold; /* ...whose probabilities are above this. */

    int32_t batch_size; /* How many sentences are translated at once, or 0 to choose. */
    /* Longer audio is split at its best pauses. 0 means 15, or 30 for Whisper. */
    float max_segment_seconds;
    /* Audio is split at every pause of this many seconds, and at a shorter one where a sentence
     * would be lost. 0 turns both off. -1 means 1.5, or 0 for Whisper. */
    float min_pause;

    /* By default, a large quantized vocabulary is scored from three or four bits of each weight,
     * and only its best tokens are scored exactly. If this is set, every bit is read. */
    bool exact;

    /* Says whose beam search to follow. "fairseq2" or NULL follows fairseq2. The other names follow
     * transformers, with its early_stopping set to false ("transformers"), true
     * ("transformers_early") or "never" ("transformers_never"). */
    const char* search_rule;
    bool force_eos; /* Whether the last token that fits is the EOS. In fairseq2 it always is. */
    bool truncate;  /* Cuts a text that is too long for the model, with a warning. */

    /* If not NULL, this is called with the sound of `speak`, in order, as it is made. The result
     * then keeps no samples. Return false to give up. */
    bool (*on_audio)(void* user, size_t translation, const float* samples, size_t num_samples);
    void* user;
    /* Says each translation aloud too, a segment at a time. */
    bool speak;
    int32_t speaker; /* -1 means the language's default speaker. */
    /* These control SeamlessM4T v1's search for the units of a segment. A value of 0 leaves that
     * setting to the model. */
    int32_t unit_beam_size;
    int32_t unit_min_length;
    int32_t unit_max_length;

    /* If not NULL, this is called with each segment of a recording as soon as it is translated. The
     * segment lasts only for the call. Return false to give up. */
    bool (*on_segment)(void* user, const struct unity_segment* segment);

    /* These lists end with NULL, and may be NULL themselves.
     *
     * Words or phrases that the model must not write, in any case of letters.
     * Longer words that contain one are allowed. */
    const char* const* ban;
    /* Languages to translate text into, in place of `tgt_lang`. The item at `j * num_texts + i` is
     * text i in language j, and a text that fails in one language fails in all. Each sentence is
     * encoded only once, unless the model is told the language in its source, as T5 is. `speak` is
     * refused, and so is a glossary with more than one language. */
    const char* const* tgt_langs;

    /* NULL, or terms that must come out a given way. It is only for text that is split into
     * sentences, and its translations are not spoken. */
    const unity_glossary* glossary;

    /* These two are for Whisper. Above 0, a temperature draws one text at random in place of the
     * search, and the same one each time. The prompt is NULL, or names and context that the model
     * reads before each window. */
    float temperature;
    const char* prompt;

    /* If not NULL, unity_translate_text() calls this on the caller's thread with each sentence as
     * soon as it is final, in order. The pieces with one index in the result join into exactly that
     * translation's `text`, unless it fails. No result changes. Return false to give up. */
    bool (*on_text)(void* user, size_t translation, const char* text);
} unity_options;

/* Indexes a glossary, which any number of calls, threads and models may then share. `entries` has a
 * term, its translation, the next term and so on, and ends with NULL. They are copied. Where a text
 * has a term as whole words, the output has that translation as it is given. A term's small letters
 * match either case, and its capitals only capitals. */
UNITY_API unity_status unity_glossary_new(const char* const* entries, unity_glossary** glossary);
UNITY_API void unity_glossary_free(unity_glossary* glossary);

/* Fills a structure of `struct_size` bytes with the model's defaults, whose strings belong to the
 * model. With a NULL model, it gives those of a model that came with no settings. */
UNITY_API unity_status unity_options_init(const unity_model* model, unity_options* options,
                                          size_t struct_size);

static inline unity_options unity_model_options(const unity_model* model) {
    unity_options options;
    unity_options_init(model, &options, sizeof(options));
    return options;
}

typedef enum unity_task {
    UNITY_TASK_TEXT = 0,   /* Translating or embedding text. */
    UNITY_TASK_SPEECH = 1, /* Translating or embedding a recording. */
    UNITY_TASK_SCORE = 2,
} unity_task;

/* Fails, and says why, if the model cannot do a unity_task with these options, whatever the input.
 * Otherwise sets `src_lang` and `tgt_lang` to the model's codes for the languages that the task
 * would use, or to NULL for none. With `tgt_langs`, they are those of the first. */
UNITY_API unity_status unity_options_resolve(unity_context* context, int32_t task,
                                             unity_options* options);

typedef enum unity_stop_reason {
    UNITY_STOP_EOS = 0,
    UNITY_STOP_LENGTH = 1,
    UNITY_STOP_REPETITION = 2,
    UNITY_STOP_NO_INPUT = 3, /* Blank text, text without letters, or silence. */
} unity_stop_reason;

/* Returns "eos", "length", "repetition" or "no_input". */
UNITY_API const char* unity_stop_reason_name(unity_stop_reason reason);

typedef struct unity_word {
    const char* text;
    float confidence;     /* The geometric mean of its tokens' probabilities. */
    double start_seconds; /* Both are 0 unless the model gives times, as Whisper does. */
    double end_seconds;
} unity_word;

typedef struct unity_hypothesis {
    const char* text;
    float score;
    unity_stop_reason stop_reason;
    const int32_t* tokens;    /* The prefix, the output, and the EOS if it reached one. */
    const float* step_scores; /* Each token's log-probability. The first is 0. */
    size_t num_tokens;
    const unity_word* words;
    size_t num_words;
} unity_hypothesis;

/* A sentence of a text, or a stretch of a recording. */
typedef struct unity_segment {
    const char* source;
    double start_seconds;
    double end_seconds;
    const char* language;
    const unity_hypothesis* hypotheses; /* Best first. There is at least one. */
    size_t num_hypotheses;
    float no_speech_probability; /* Whisper's, for this window. It is 0 for other models. */
} unity_segment;

typedef struct unity_language_score {
    const char* language;
    float probability;
} unity_language_score;

typedef struct unity_speech {
    const int32_t* units; /* What the vocoder was given, for one segment after another. */
    size_t num_units;
    const float* samples;
    size_t num_samples;
} unity_speech;

/* None of these strings is NULL. A string that does not apply is empty. */
typedef struct unity_translation {
    const char* text;
    float score;                   /* The mean of the segments' scores. */
    unity_stop_reason stop_reason; /* Length or repetition if any segment stopped for that. */
    const char* language;
    const char* source_language;
    /* Only speech has these. The likeliest is first. */
    const unity_language_score* language_scores;
    size_t num_language_scores;
    const unity_segment* segments;
    size_t num_segments;
    const char* const* warnings; /* If there are any, the translation needs a look. */
    size_t num_warnings;
    /* The placeholders and addresses that the model lost, and that were put back at a guess. */
    const char* const* restored;
    size_t num_restored;
    const unity_speech* speech; /* NULL without `speak`. */
} unity_translation;

UNITY_API const unity_translation* unity_result_get(const unity_result* result, size_t index);

/* Translates the texts. The result has one translation for each. */
UNITY_API unity_status unity_translate_text(unity_context* context, const char* const* texts,
                                            size_t num_texts, const unity_options* options,
                                            unity_result** result);

/* Translates a recording of 16 kHz mono samples in [-1, 1]. The result has one translation. */
UNITY_API unity_status unity_translate_audio(unity_context* context, const float* samples,
                                             size_t num_samples, const unity_options* options,
                                             unity_result** result);

/* A reader writes up to `capacity` samples, and returns how many it wrote. It returns 0 at the end
 * of the recording, and less than 0 on failure. */
typedef int64_t (*unity_read_samples)(void* user, float* samples, size_t capacity);

/* Translates a recording as unity_translate_audio() does, but reads it a piece at a time, so that
 * it need not fit in memory. */
UNITY_API unity_status unity_translate_stream(unity_context* context, unity_read_samples read,
                                              void* user, const unity_options* options,
                                              unity_result** result);

/* One of many recordings. All that it points to must last until it is done. */
typedef struct unity_recording {
    unity_read_samples read;
    void* user;                   /* For `read` and `done`. */
    const unity_options* options; /* Or NULL, for those of the call. */
} unity_recording;

/* Fills in `recording` and returns 1, or returns 0 if none is waiting, or less to give up. */
typedef int32_t (*unity_next_recording)(void* user, unity_recording* recording);
/* Gets a result that lasts only for the call. Its one item is the translation, or the error that
 * the recording, its callbacks or its options are to blame for. Return false to give up. */
typedef bool (*unity_recording_done)(void* user, const unity_result* result);

/* Translates recordings until none is open or waiting. It asks `next` whenever it has room, so one
 * may join at any time, and they may finish in any order. With Whisper their windows share batches,
 * which does not change a result; `batch_size` and `exact` are then those of the call. If the call
 * fails, the open recordings are not done. Every callback runs on the calling thread. */
UNITY_API unity_status unity_translate_recordings(unity_context* context, unity_next_recording next,
                                                  unity_recording_done done, void* user,
                                                  const unity_options* options);

typedef struct unity_span {
    size_t start; /* In bytes, as is `end`. */
    size_t end;
} unity_span;

/* Finds the sentences of a text without markup. `language` is named as `tgt_lang` is, or is
 * NULL if unknown. The result has a span for each sentence. */
UNITY_API unity_status unity_split_sentences(const char* text, const char* language,
                                             unity_result** result);
UNITY_API const unity_span* unity_result_span(const unity_result* result, size_t index);

/* Sets `code` to that of the model's language at `index`, or to NULL past the last. */
UNITY_API unity_status unity_model_language(const unity_model* model, size_t index,
                                            const char** code);

typedef struct unity_language {
    const char* code;
    const char* full_code; /* As NLLB writes it, such as "deu_Latn", or empty if unknown. */
} unity_language;

/* Finds the one of `codes` that `name` means, in the way that `tgt_lang` is found among a model's
 * languages. If there are no codes, it looks among NLLB's. The result has one language. */
UNITY_API unity_status unity_find_language(const char* name, const char* const* codes,
                                           size_t num_codes, unity_result** result);
UNITY_API const unity_language* unity_result_language(const unity_result* result, size_t index);

/* A text, given as the string `text` or, if that is NULL, as token ids. */
typedef struct unity_text {
    const char* text;
    const int32_t* tokens;
    size_t num_tokens;
} unity_text;

/* unity_tokenize() gives the encoder's input for `text`, special tokens included. Either language
 * may be NULL. unity_detokenize() gives the string that the decoder's tokens spell. The result of
 * each has one text. */
UNITY_API unity_status unity_tokenize(const unity_model* model, const char* text,
                                      const char* src_lang, const char* tgt_lang,
                                      unity_result** result);
UNITY_API unity_status unity_detokenize(const unity_model* model, const int32_t* tokens,
                                        size_t num_tokens, unity_result** result);
UNITY_API const unity_text* unity_result_text(const unity_result* result, size_t index);

/* ---- Scoring and embedding ---- */

/* These functions take each text whole, without splitting it into sentences, and refuse one that is
 * in a script which the vocabulary lacks. */

typedef struct unity_pair_score {
    double log_prob;          /* The sum of `step_scores`, or NaN if the pair failed. */
    double mean_log_prob;     /* `log_prob` divided by the number of tokens. */
    const int32_t* tokens;    /* The target's tokens and the EOS, without the forced prefix. */
    const float* step_scores; /* Each token's log-probability, from exact logits. */
    size_t num_tokens;
    bool is_truncated;
    bool has_unknown; /* Whether the vocabulary lacks a few characters of either text. */
} unity_pair_score;

/* Scores how likely each target is as the translation of its source. Of the options, only the
 * languages, `truncate` and `prefix` apply. A prefix goes before each target, and is not scored. */
UNITY_API unity_status unity_score(unity_context* context, const char* const* sources,
                                   const char* const* targets, size_t num_pairs,
                                   const unity_options* options, unity_result** result);
UNITY_API const unity_pair_score* unity_result_score(const unity_result* result, size_t index);

typedef enum unity_pooling {
    UNITY_POOL_NONE = 0, /* A row for each token or frame. */
    UNITY_POOL_MEAN = 1,
    UNITY_POOL_MAX = 2,
} unity_pooling;

/* Start from unity_model_embed_options(), or pass NULL for just those. They ask for the mean of the
 * encoder's output. */
typedef struct unity_embed_options {
    size_t struct_size;
    /* An index into transformers' `hidden_states`. 0 is the first layer's input, and i is the
     * output of layer i. The last, or -1, is the encoder's output, after any norm and adaptor. */
    int32_t layer;
    int32_t pooling;      /* A unity_pooling. */
    bool truncate;        /* Cuts an input that is too long. */
    const char* src_lang; /* The language of the texts. NULL means the model's default. */
} unity_embed_options;

/* As unity_options_init(). */
UNITY_API unity_status unity_embed_options_init(const unity_model* model,
                                                unity_embed_options* options, size_t struct_size);

static inline unity_embed_options unity_model_embed_options(const unity_model* model) {
    unity_embed_options options;
    unity_embed_options_init(model, &options, sizeof(options));
    return options;
}

/* Sets `dim` to the width of the embeddings of UNITY_TASK_TEXT or UNITY_TASK_SPEECH. Fails, and
 * says why, if the model cannot make them with these options, whatever the input. */
UNITY_API unity_status unity_embedding_size(const unity_model* model, int32_t task,
                                            const unity_embed_options* options, int64_t* dim);

typedef struct unity_embedding {
    const float* values; /* [num_rows, dim] */
    int64_t num_rows;    /* 1 if they are pooled. */
    int64_t dim;
    bool is_truncated;
    bool has_unknown; /* Whether the vocabulary lacks a few characters of the text. */
} unity_embedding;

UNITY_API const unity_embedding* unity_result_embedding(const unity_result* result, size_t index);

/* Gives one embedding for each text. Special tokens have rows too. */
UNITY_API unity_status unity_embed_text(unity_context* context, const char* const* texts,
                                        size_t num_texts, const unity_embed_options* options,
                                        unity_result** result);

#define UNITY_MAX_EMBED_SECONDS 120

/* Gives the embedding of a recording of 16 kHz mono samples in [-1, 1]. */
UNITY_API unity_status unity_embed_audio(unity_context* context, const float* samples,
                                         size_t num_samples, const unity_embed_options* options,
                                         unity_result** result);

/* ---- Speaking ---- */

/* The sample rate of all sound that goes in or comes out. Sound is always mono, and in [-1, 1]. */
#define UNITY_SAMPLE_RATE 16000

/* Lists the languages that `speak` works in, as unity_model_language() lists them all. */
UNITY_API unity_status unity_model_spoken_language(const unity_model* model, size_t index,
                                                   const char** code);

/* Turns units into sound, with `speaker` as in unity_options. The result has one sound. */
UNITY_API unity_status unity_vocode(unity_context* context, const int32_t* units, size_t num_units,
                                    const char* language, int32_t speaker, unity_result** result);
UNITY_API const unity_speech* unity_result_sound(const unity_result* result, size_t index);

/* ---- Generating with a language model ---- */

typedef struct unity_draft_step {
    size_t sequence;       /* The index of its prompt. */
    const int32_t* tokens; /* All the tokens of the sequence so far. */
    size_t num_tokens;
    const float* hidden; /* The last layer's output for each row that was kept from this pass. */
    int64_t num_rows;
    int64_t width;
} unity_draft_step;

/* Start from unity_model_generate_options(), or pass NULL for just those. */
typedef struct unity_generate_options {
    size_t struct_size;
    int32_t max_tokens;
    float temperature; /* 0 is greedy. */
    int32_t top_k;     /* 0 keeps every token. */
    float top_p;
    float repeat_penalty; /* Applies to the last `repeat_last_n` tokens, or to all for -1. */
    int32_t repeat_last_n;
    int64_t seed;       /* Prompt i gets seed + i. If negative, a random seed is used. */
    int32_t context;    /* The most tokens in a sequence. If 0, as many as in training. */
    int32_t batch_size; /* The most tokens of prompts that one pass reads. */
    bool ignore_eos;
    bool stop_loops;           /* Stops a text that repeats one n-gram many times over. */
    int32_t early_stop_window; /* As in unity_options. */
    float early_stop_threshold;

    /* `draft`, `lookup` and `draft_head` are three ways to propose tokens for the model to check.
     * Choose at most one. None of them changes the output for a given seed. */
    const unity_model* draft; /* Another model, with the same vocabulary. */
    bool lookup;              /* Proposes what followed the last few tokens earlier in the text. */
    /* This is called after each pass. Return how many tokens it proposes, or less than 0 to give
     * up. */
    int32_t (*draft_head)(void* user, const unity_draft_step* step, int32_t* proposals,
                          int32_t capacity);
    int32_t draft_tokens; /* The most to propose at once. */

    /* This is called with each new piece of text, in whole characters. Return false to give up. */
    bool (*on_text)(void* user, size_t sequence, const char* text);
    void* user;

    bool special; /* Reads text such as <|im_start|> in a prompt as that token. */

    int64_t max_seq_len;     /* If not 0, stops at this many tokens, counting the prompt's. */
    int64_t no_repeat_ngram; /* As in unity_options. */
} unity_generate_options;

/* As unity_options_init(). */
UNITY_API unity_status unity_generate_options_init(const unity_model* model,
                                                   unity_generate_options* options,
                                                   size_t struct_size);

static inline unity_generate_options unity_model_generate_options(const unity_model* model) {
    unity_generate_options options;
    unity_generate_options_init(model, &options, sizeof(options));
    return options;
}

typedef struct unity_generation {
    const char* text;      /* The new text, without the prompt. */
    const int32_t* tokens; /* The prompt's tokens, and then the new ones. */
    size_t num_tokens;
    size_t num_prompt_tokens;
    const float* step_scores; /* The model's log-probability of each new token. */
    unity_stop_reason stop_reason;
    int64_t num_drafted;
    int64_t num_accepted;
} unity_generation;

/* Continues each prompt. The result has one generation for each. */
UNITY_API unity_status unity_generate(unity_context* context, const unity_text* prompts,
                                      size_t num_prompts, const unity_generate_options* options,
                                      unity_result** result);
UNITY_API const unity_generation* unity_result_generation(const unity_result* result, size_t index);

typedef struct unity_perplexity_result {
    double perplexity;
    int64_t num_tokens;
    int64_t num_scored;
    int64_t context;
} unity_perplexity_result;

/* Measures the model's perplexity on a text. Of the options, only `context` (by default at most
 * 512) and `batch_size` apply. */
UNITY_API unity_status unity_perplexity(unity_context* context, const unity_text* text,
                                        const unity_generate_options* options,
                                        unity_perplexity_result* result);

typedef enum unity_sequence_state {
    UNITY_READING_PROMPT = 0,  /* Its rows are all kept. */
    UNITY_GENERATING = 1,      /* Its first `accepted` rows are kept. */
    UNITY_JUST_STOPPED = 2,    /* None of its rows is kept. */
    UNITY_STOPPED_EARLIER = 3, /* It has no rows, whatever `num_rows` says. */
} unity_sequence_state;

typedef struct unity_checked_rows {
    int32_t state;    /* A unity_sequence_state. */
    int32_t num_rows; /* The prompt's length, or the rows just checked. */
    int32_t accepted;
} unity_checked_rows;

/* `hidden` has the rows of all the sequences, one sequence after another. This copies into `kept`
 * the rows that each sequence keeps after its proposals were checked. `kept` needs room for
 * `num_rows`, and may be the same array as `hidden`. */
UNITY_API unity_status unity_gather_rows(const unity_checked_rows* sequences, size_t num_sequences,
                                         const float* hidden, int64_t num_rows, int64_t width,
                                         float* kept, int64_t* num_kept);

/* ---- Searching with your own scores ---- */

typedef struct unity_scorer {
    /* Writes one row of logits for each token. A token's parent is the row of the previous call
     * that it continues. In the first call, it is the index of its prompt. Return false to give
     * up. */
    bool (*step)(void* user, const int32_t* parents, const int32_t* tokens, size_t num_rows,
                 float* logits);
    void* user;
    int32_t vocabulary_size;
    int32_t eos;
    int32_t pad; /* `pad` and `unk` are -1 if the vocabulary has no such token. */
    int32_t unk;
} unity_scorer;

typedef struct unity_prompt {
    const int32_t* prefix;
    size_t prefix_size;
    int32_t source_length;
} unity_prompt;

/* Runs beam search on the logits that `scorer` gives. The result has one translation for each
 * prompt, with one segment and no text. */
UNITY_API unity_status unity_search(const unity_scorer* scorer, const unity_prompt* prompts,
                                    size_t num_prompts, const unity_options* options,
                                    unity_result** result);

#ifdef __cplusplus
}
#endif

#endif
