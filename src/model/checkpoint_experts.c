/* Finds the modules of a layer's routed and shared experts, by trying each known way to name
 * them. */
#include "model/checkpoint_experts.h"

#include "base/error.h"
#include "base/held.h"
#include "format/planes.h"

#include <stdio.h>
#include <string.h>

typedef char module_name[LONGEST_NAME];

static const module_place single = {.experts = 1, .held = 1, .parts = 1};

static const char *spell(module_name name, text parent, const char *child)
{
    snprintf(name, sizeof(module_name), "%.*s.%s", (int)parent.length, parent.start, child);
    return name;
}

static bool has_child(const checkpoint_layer *from, text parent, const char *child)
{
    module_name name;

    return cm_has_module(from->files->model, spell(name, parent, child));
}

/* The tensor of a module's weights, or NULL if they have a packed format's name. */
static const tensor *weights_of(const checkpoint_layer *from, text parent, const char *child)
{
    module_name name;
    const tensor *found = cm_find_tensor(from->files->model, "%s", spell(name, parent, child));

    return found ? found : cm_find_tensor(from->files->model, "%s.weight", name);
}

cpumoe_status cm_load_child(const checkpoint_layer *from, text parent, const char *children,
                            const cpumoe_matrix **loaded, cpumoe_error *error)
{
    module_place place = single;
    module_name name;

    place.name = name;
    for (text child; cm_next_word(&children, &child);) {
        snprintf(name, sizeof name, "%.*s.%.*s", (int)parent.length, parent.start,
                 (int)child.length, child.start);
        if (cm_has_module(from->files->model, name))
            return cm_load_module(from->files, place, loaded, error);
    }
    return CPUMOE_OK;
}

/* ---- An expert's three matrices ---- */

enum { GATE, UP, DOWN, ROLES };

/* One way to name and store an expert's modules. If there is no name for the gate, the up's module
 * holds both gate and up. */
typedef struct {
    const char *modules[ROLES];
    bool interleaved, transposed;
    bool only_shared; /* these names are used only for shared experts */
} layout;

static const layout layouts[] = {
    {.modules = {"gate_proj", "up_proj", "down_proj"}},
    {.modules = {"linear_gate", "up_proj", "down_proj"}},
    {.modules = {"w1", "w3", "w2"}},
    {.modules = {NULL, "gate_up_proj", "down_proj"}},
    {.modules = {NULL, "input_linear", "output_linear"}},
    {.modules = {NULL, "fc1", "fc2"}},
    {.modules = {NULL, "w13_weight", "w2_weight"}, .interleaved = true},
    {.modules = {NULL, "shared_w13_weight", "shared_w2_weight"},
     .interleaved = true,
     .only_shared = true},
    {.modules = {NULL, "gate_and_up_projs", "down_projs"}, .transposed = true},
    {.modules = {NULL, "shared_up_proj", "shared_down_proj"},
     .transposed = true,
     .only_shared = true},
};

/* Finds the layout that has the most of its modules under `parent`, or NULL if none has any. A
 * partial match is accepted, so that the error can name the module that is missing. */
static const layout *find_layout(const checkpoint_layer *from, text parent, bool only_shared)
{
    const layout *best = NULL;
    size_t most = 0;

    for (const layout *each = layouts; each < layouts + COUNT_OF(layouts); each++) {
        size_t found = 0;

        for (size_t role = 0; role < ROLES && each->only_shared == only_shared; role++)
            found += each->modules[role] && has_child(from, parent, each->modules[role]);
        if (found > most) {
            most = found;
            best = each;
        }
    }
    return best;
}

typedef struct {
    const cpumoe_matrix *of[ROLES];
    bool interleaved;
} expert_matrices;

/* Loads a gate, an up and a down. With `numbered`, each expert has its own modules, under PARENT.N.
 * There is no gate to load if the experts have none, or if its rows are interleaved with the
 * up's. */
static cpumoe_status load_layout(const checkpoint_layer *from, text parent, const layout *spelled,
                                 module_place place, bool numbered, expert_matrices *loaded,
                                 cpumoe_error *error)
{
    const bool merged = !spelled->modules[GATE] && !from->kind->ungated;
    module_name name;

    *loaded = (expert_matrices){.interleaved =
                                    merged && (spelled->interleaved || from->kind->interleaved)};
    for (size_t role = from->kind->ungated || loaded->interleaved; role < ROLES; role++) {
        const char *child = spelled->modules[role == GATE && merged ? UP : role];

        place.parts = merged && !loaded->interleaved && role != DOWN ? 2 : 1;
        place.part = place.parts == 2 && role == UP;
        place.after_number = numbered ? child : NULL;
        if (numbered)
            snprintf(name, sizeof name, "%.*s", (int)parent.length, parent.start);
        place.name = numbered ? name : spell(name, parent, child);
        TRY(cm_load_module(from->files, place, &loaded->of[role], error));
    }
    return CPUMOE_OK;
}

/* ---- Routed experts ---- */

/* Whether stacked experts are stored as [columns][rows]. A merged gate and up has twice as many
 * rows as the down has columns, so the shapes usually show it. Where packed codes hide that, the
 * layout or the architecture decides. */
static bool is_transposed(const checkpoint_layer *from, text parent, const layout *spelled)
{
    const tensor *up = weights_of(from, parent, spelled->modules[UP]);
    const tensor *down = weights_of(from, parent, spelled->modules[DOWN]);

    if (up && down && !spelled->modules[GATE] && !from->kind->ungated) {
        if (up->shape[0] == down->shape[1] && up->shape[1] == 2 * down->shape[0])
            return false;
        if (up->shape[1] == down->shape[0] && up->shape[0] == 2 * down->shape[1])
            return true;
    }
    return spelled->transposed || from->kind->transposed;
}

/* DBRX joins the rows of all its experts into one tall matrix, which is cut up here. Each expert's
 * down is transposed. */
static cpumoe_status load_concatenated(const checkpoint_layer *from, module_place place,
                                       expert_matrices *loaded, cpumoe_error *error)
{
    static const char *const modules[] = {"experts.mlp.w1", "experts.mlp.v1", "experts.mlp.w2"};
    module_name name;

    *loaded = (expert_matrices){0};
    for (size_t role = 0; role < ROLES; role++) {
        module_place whole = single;

        whole.name = spell(name, from->names.moe, modules[role]);
        TRY(cm_load_module(from->files, whole, &loaded->of[role], error));

        cpumoe_matrix *cut = (cpumoe_matrix *)loaded->of[role];
        const size_t width = cut->rows / place.experts, hidden = cut->columns;
        if (!is_float_format(cut->format) || cut->bias || cut->rows % place.experts)
            return FAIL(error, CPUMOE_UNSUPPORTED,
                        "%s must be floats without a bias, in rows that divide among %zu experts",
                        name, place.experts);
        cut->expert_stride = width * cut->row_stride;
        cut->data = (const uint8_t *)cut->data + place.first * cut->expert_stride;
        cut->transposed = role == DOWN;
        cut->rows = role == DOWN ? hidden : width;
        cut->columns = role == DOWN ? width : hidden;
    }
    return CPUMOE_OK;
}

static cpumoe_status load_any_routed(const checkpoint_layer *from, module_place place,
                                     expert_matrices *loaded, cpumoe_error *error)
{
    const text moe = from->names.moe;
    module_name experts, first;
    const layout *spelled;

    if (has_child(from, moe, "experts.mlp.w2"))
        return load_concatenated(from, place, loaded, error);

    const text stacks[] = {
        text_of(spell(experts, moe,
                      from->kind->text_experts && has_child(from, moe, "text_moe.gate")
                          ? "text_moe.experts"
                          : "experts")),
        moe};
    snprintf(first, sizeof first, "%.*s.%zu", LONGEST_NAME / 2, experts, place.first);
    if ((spelled = find_layout(from, text_of(first), false)))
        return load_layout(from, stacks[0], spelled, place, true, loaded, error);
    for (size_t i = 0; i < COUNT_OF(stacks); i++) {
        if ((spelled = find_layout(from, stacks[i], false))) {
            place.transposed = is_transposed(from, stacks[i], spelled);
            return load_layout(from, stacks[i], spelled, place, false, loaded, error);
        }
    }
    return FAIL(error, CPUMOE_BAD_FILE, "the weights of %s are missing, or have unknown names",
                first);
}

cpumoe_status cm_load_routed(const checkpoint_layer *from, cpumoe_layer *layer, cpumoe_error *error)
{
    const module_place place = {.experts = layer->experts - layer->identity_experts,
                                .first = layer->first_expert,
                                .held = experts_with_matrices(layer)};
    expert_matrices loaded;

    if (!place.held)
        return FAIL(error, CPUMOE_BAD_ARGUMENT,
                    "the held experts, from number %zu, are all identity experts", place.first);
    TRY(load_any_routed(from, place, &loaded, error));
    layer->gate = loaded.of[GATE];
    layer->up = loaded.of[UP];
    layer->down = loaded.of[DOWN];
    layer->interleaved = loaded.interleaved;
    return CPUMOE_OK;
}

/* ---- Shared experts ---- */

static bool is_empty(const checkpoint_layer *from, const char *parent, const char *child)
{
    module_name name;
    const text module = text_of(spell(name, text_of(parent), child));
    const tensor *codes = cm_find_in_layer(from->files->model, (layer_names){module, module},
                                           "weight weight_packed qweight");

    return codes && !cm_value_count(codes);
}

/* Finds the shared expert's layout, and writes its module's name to `parent`. Returns NULL if the
 * layer has no shared expert, or one whose width is 0. */
static const layout *find_shared(const checkpoint_layer *from, module_name parent)
{
    const char *modules = from->kind->dense_is_shared
                              ? "mlp"
                              : "shared_expert shared_experts shared_mlp share_expert";
    const text outers[] = {from->names.moe, from->names.layer};
    const layout *spelled = NULL;
    text module;

    for (size_t i = 0; i < COUNT_OF(outers); i++) {
        for (const char *rest = modules; !spelled && cm_next_word(&rest, &module);) {
            snprintf(parent, sizeof(module_name), "%.*s.%.*s", (int)outers[i].length,
                     outers[i].start, (int)module.length, module.start);
            spelled = find_layout(from, text_of(parent), false);
            if (!spelled)
                spelled = find_layout(from, text_of(parent), true);
        }
    }
    if (!spelled) {
        snprintf(parent, sizeof(module_name), "%.*s", (int)outers[0].length, outers[0].start);
        spelled = find_layout(from, text_of(parent), true);
    }

    return spelled && !is_empty(from, parent, spelled->modules[DOWN]) ? spelled : NULL;
}

cpumoe_status cm_load_shared(const checkpoint_layer *from, cpumoe_layer *layer, cpumoe_error *error)
{
    module_name parent;
    const layout *spelled = find_shared(from, parent);
    module_place place = single;
    expert_matrices loaded;

    if (!spelled)
        return CPUMOE_OK;
    place.transposed = spelled->transposed;
    TRY(load_layout(from, text_of(parent), spelled, place, false, &loaded, error));
    layer->shared_gate = loaded.of[GATE];
    layer->shared_up = loaded.of[UP];
    layer->shared_down = loaded.of[DOWN];
    return cm_load_child(from, from->names.moe, "shared_expert_gate", &layer->shared_router, error);
}

/* Gives `routed` a table of pointers: to its own experts, and then to those of `shared`. */
static cpumoe_status append_matrices(cpumoe_model *model, cpumoe_matrix *routed, size_t experts,
                                     const cpumoe_matrix *shared, size_t count, cpumoe_error *error)
{
    const void **table;

    TRY(cm_allocate(model, experts + count, sizeof *table, (void *)&table, error));
    for (size_t i = 0; i < experts + count; i++)
        table[i] = i < experts ? row_address(plane_of(routed, CODES), i, 0)
                               : row_address(plane_of(shared, CODES), i - experts, 0);
    set_plane(routed, CODES, (cpumoe_plane){NULL, routed->row_stride, 0, table});
    return CPUMOE_OK;
}

static bool are_alike(const cpumoe_matrix *a, const cpumoe_matrix *b)
{
    return is_float_format(a->format) && a->format == b->format && a->rows == b->rows &&
           a->columns == b->columns && a->row_stride == b->row_stride &&
           a->transposed == b->transposed && !a->bias && !b->bias && !a->scale && !b->scale;
}

cpumoe_status cm_append_shared(const checkpoint_layer *from, size_t count, cpumoe_layer *layer,
                               cpumoe_error *error)
{
    const cpumoe_matrix *routed[] = {layer->gate, layer->up, layer->down};
    const module_place place = {.experts = count, .held = count};
    module_name parent;
    const layout *spelled = find_shared(from, parent);
    expert_matrices shared;

    if (!spelled || !count || count > MOST_EXPERTS - layer->experts)
        return FAIL(error, CPUMOE_BAD_FILE,
                    "%.*s: its shared experts are missing, or n_shared_experts is wrong",
                    TEXT_ARGUMENTS(from->names.moe));
    if (layer->held_experts < layer->experts)
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "this architecture weighs its shared experts with the routed ones, so all "
                    "experts must be held");
    TRY(load_layout(from, text_of(parent), spelled, place, false, &shared, error));
    for (size_t role = 0; role < ROLES; role++) {
        if (!routed[role] != !shared.of[role] ||
            (routed[role] && !are_alike(routed[role], shared.of[role])))
            return FAIL(error, CPUMOE_UNSUPPORTED,
                        "%s: this architecture weighs its shared experts with the routed ones, so "
                        "both must be floats of one type and layout",
                        parent);
        if (routed[role])
            TRY(append_matrices(from->files->model, (cpumoe_matrix *)routed[role], layer->experts,
                                shared.of[role], count, error));
    }
    layer->held_experts = layer->experts += count;
    layer->top_k += count;
    return CPUMOE_OK;
}
