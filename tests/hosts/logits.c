/* logits SUFFIX MODEL...
 *
 * Writes each model's logits, for a prompt and then for single tokens, to its path plus SUFFIX. It
 * starts up as llama-server does, and is compiled against each host's own header. */
#include <llama.h>

#include <stdio.h>

enum { PROMPT = 40, TOKENS = 48 };

static bool write_logits(struct llama_context *context, int vocabulary, FILE *file)
{
    struct llama_batch batch = llama_batch_init(PROMPT, 0, 1);
    bool done = true;

    for (int first = 0; done && first < TOKENS; first += batch.n_tokens) {
        batch.n_tokens = first ? 1 : PROMPT;
        for (int i = 0; i < batch.n_tokens; i++) {
            batch.token[i] = 3 + (first + i) * 37 % 120;
            batch.pos[i] = first + i;
            batch.n_seq_id[i] = 1;
            batch.seq_id[i][0] = 0;
            batch.logits[i] = true;
        }
        done = llama_decode(context, batch) == 0;
        for (int i = 0; done && i < batch.n_tokens; i++) {
            const float *row = llama_get_logits_ith(context, i);
            done = row && fwrite(row, sizeof *row * (size_t)vocabulary, 1, file) == 1;
        }
    }
    llama_batch_free(batch);
    return done;
}

static bool run_model(const char *path, const char *suffix)
{
    struct llama_context_params options = llama_context_default_params();
    char name[4096];

    options.n_ctx = 256;
    options.n_threads = 1;
    options.n_threads_batch = 2;
    snprintf(name, sizeof name, "%s%s", path, suffix);

    struct llama_model *model = llama_model_load_from_file(path, llama_model_default_params());
    struct llama_context *context = model ? llama_init_from_model(model, options) : NULL;
    FILE *file = context ? fopen(name, "wb") : NULL;
    const bool done =
        file && write_logits(context, llama_vocab_n_tokens(llama_model_get_vocab(model)), file);

    llama_free(context);
    llama_model_free(model);
    return file && fclose(file) == 0 && done;
}

int main(int count, char **words)
{
    llama_backend_init();
    for (int i = 2; i < count; i++) {
        fprintf(stderr, "== %s\n", words[i]);
        if (!run_model(words[i], words[1]))
            return 1;
    }
    fprintf(stderr, "== %zu backends, %zu devices\n", ggml_backend_reg_count(),
            ggml_backend_dev_count());
    return 0;
}
