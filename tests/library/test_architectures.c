/* The tables of architectures: that they are well formed, and that docs/models.md shows them. */
#include "tests/library/support.h"

#include "model/keys.h"

static const architecture *const tables[] = {cm_gguf_architectures, cm_checkpoint_architectures};

static void each_name_has_one_row(void **state)
{
    text name;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const architecture *kind = tables[i]; kind->names; kind++)
            for (const char *rest = kind->names; cm_next_word(&rest, &name);)
                assert_ptr_equal(cm_find_architecture(tables[i], name), kind);
}

static void each_key_of_a_row_has_a_meaning(void **state)
{
    text word;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const architecture *kind = tables[i]; kind->names; kind++) {
            for (const char *rest = kind->keys; cm_next_word(&rest, &word);) {
                size_t key = 0;

                word.length = cm_offset_of(word, "=");
                while (cm_known_key(key) && !cm_text_is(word, cm_known_key(key)))
                    key++;
                if (!cm_known_key(key))
                    print_error("%s: %.*s\n", kind->names, TEXT_ARGUMENTS(word));
                assert_non_null(cm_known_key(key));
            }
        }
    }
}

static void print_words(FILE *out, const char *words)
{
    text word;

    while (cm_next_word(&words, &word))
        fprintf(out, "`%.*s`%s", TEXT_ARGUMENTS(word), *words ? " " : "");
}

static void print_if(FILE *out, bool condition, const char *phrase)
{
    if (condition)
        fprintf(out, ", %s", phrase);
}

static void print_router(FILE *out, const architecture *kind)
{
    static const char *const scorings[] = {"Softmax", "Sigmoid", "sqrt(softplus)", "Sparsemixer"};
    const cpumoe_layer *layer = &kind->layer;

    fputs(kind->outside_router ? "The caller's" : scorings[layer->scoring], out);
    print_if(out, kind->bias_means_sigmoid, "or sigmoid with a selection bias");
    print_if(out, layer->renormalize, "renormalised");
    print_if(out, kind->softmax_renormalizes, "which is always renormalised");
    print_if(out, kind->top_1_keeps_score, "not renormalised for top-1");
    print_if(out, layer->bias_on_logits, "ranks by logits");
    print_if(out, layer->weight_inputs, "weights the input");
    print_if(out, kind->shared_is_routed, "weighs the shared experts too");
}

static void print_experts(FILE *out, const architecture *kind)
{
    static const char *const activations[] = {"SiLU",  "GELU",      "tanh-GELU", "ReLU",
                                              "ReLU²", "gpt-oss's", "SITU"};

    fputs(activations[kind->layer.activation], out);
    fputs(kind->silu_only ? " only" : "", out);
    print_if(out, kind->ungated, "no gate");
    if (kind->layer.clamp > 0)
        fprintf(out, ", clamp %g", kind->layer.clamp);
    print_if(out, kind->layer.clamp_after, "clamped after SiLU");
    print_if(out, kind->dense_is_shared, "the dense MLP is shared");
    if (kind->mix != 0)
        fprintf(out, ", times %.3g with a shared expert", kind->mix);
    print_if(out, kind->text_experts, "those for text");
    print_if(out, kind->norms, "norms");
}

static void print_table(FILE *out, const architecture *table)
{
    fputs("| Name | Router | Experts | Its own keys, with defaults |\n|---|---|---|---|\n", out);
    for (const architecture *kind = table; kind->names; kind++) {
        if (kind->refusal)
            continue;
        fputs("| ", out);
        print_words(out, kind->names);
        fputs(" | ", out);
        print_router(out, kind);
        fputs(" | ", out);
        print_experts(out, kind);
        fputs(" | ", out);
        print_words(out, kind->keys);
        fputs(" |\n", out);
    }
    fputs("\n| Refused | Because |\n|---|---|\n", out);
    for (const architecture *kind = table; kind->names; kind++) {
        if (!kind->refusal)
            continue;
        fputs("| ", out);
        print_words(out, kind->names);
        fprintf(out, " | %s |\n", kind->refusal);
    }
    fputs("\n", out);
}

/* On failure, it prints what the page should have. */
static void the_docs_show_both_tables(void **state)
{
    static char page[1 << 16], wanted[1 << 16];
    FILE *file = fopen(VECTORS "/../../docs/models.md", "r");
    bool matches = true;

    (void)state;
    assert_non_null(file);
    assert_in_range(fread(page, 1, sizeof page, file), 1, sizeof page - 1);
    fclose(file);
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        FILE *out = fmemopen(wanted, sizeof wanted, "w");

        assert_non_null(out);
        print_table(out, tables[i]);
        fclose(out);
        if (!strstr(page, wanted)) {
            fputs(wanted, stdout);
            matches = false;
        }
    }
    assert_true(matches);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_name_has_one_row),
        cmocka_unit_test(each_key_of_a_row_has_a_meaning),
        cmocka_unit_test(the_docs_show_both_tables),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
