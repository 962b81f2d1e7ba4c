/* Finds the hooks by experiment. This is the only file that touches ggml's private layout.
 *
 * A device, a backend and a registry each hold a table of function pointers, whose order changes
 * without notice. But a public function such as ggml_backend_dev_init does no more than call one
 * pointer of the object that it is given. So we give it a decoy, in which every word points to a
 * function that reports that word's index:
 *
 *     decoy   [ report_0 | report_1 | report_2 | ... | report_47 ]
 *                                        ^ if ggml calls this one, the hook is word 2 */
#include "bindings/ggml/hooks.h"

#include "base/error.h"

static size_t places[HOOK_COUNT];
static size_t place_called, calls;

/* Applies X to the numbers 0 to 47, which are written in octal so that digits can be pasted
 * together. */
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define OCTAL_PLACES(X) \
    EIGHT(X, 00) EIGHT(X, 01) EIGHT(X, 02) EIGHT(X, 03) EIGHT(X, 04) EIGHT(X, 05)

#define REPORTER(place)               \
    static void *report_##place(void) \
    {                                 \
        place_called = place;         \
        calls++;                      \
        return NULL;                  \
    }
OCTAL_PLACES(REPORTER)

/* Call this after a public function has been given the decoy. Returns false unless that made just
 * one call. */
static bool note_place(hook which)
{
    const bool one_call = calls == 1;

    places[which] = place_called;
    calls = 0;
    return one_call;
}

cpumoe_status find_hooks(cpumoe_error *error)
{
#define WORD(place) report_##place,
    void *(*words[])(void) = {OCTAL_PLACES(WORD)};
    void *decoy = (void *)words;
    tensor node = {0};
    bool found = true;

    host.ggml_backend_dev_init(decoy, NULL);
    found &= note_place(DEVICE_INIT_BACKEND);
    host.ggml_backend_dev_supports_op(decoy, &node);
    found &= note_place(DEVICE_SUPPORTS_OP);
    host.ggml_backend_reg_get_proc_address(decoy, "");
    found &= note_place(REGISTRY_GET_PROC_ADDRESS);
    host.ggml_backend_graph_compute_async(decoy, decoy);
    found &= note_place(BACKEND_GRAPH_COMPUTE);
    host.ggml_backend_free(decoy);
    found &= note_place(BACKEND_FREE);
    return found ? CPUMOE_OK
                 : FAIL(error, CPUMOE_UNSUPPORTED, "ggml %s calls its backends in an unknown way",
                        host.ggml_version());
}

any_function install_hook(void *object, hook which, any_function function)
{
    any_function *word = (any_function *)object + places[which];
    const any_function original = *word;

    *word = function;
    return original;
}
