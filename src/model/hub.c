/* Searches the Hugging Face cache, which looks like this:
 *
 *     models--OWNER--NAME/refs/main        holds the hash of the newest revision
 *     models--OWNER--NAME/snapshots/HASH/  has that revision's files */
#include "model/hub.h"

#include "base/error.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { LONGEST_HUB_NAME = 256 };

static const char name_letters[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";

bool cm_is_hub_name(const char *name)
{
    const size_t owner = strspn(name, name_letters);

    if (!owner || name[0] == '.' || name[owner] != '/' || strlen(name) >= LONGEST_HUB_NAME ||
        cm_ends_with(name, ".gguf") || cm_ends_with(name, ".safetensors") ||
        cm_ends_with(name, ".json"))
        return false;

    const char *end = name + owner + 1 + strspn(name + owner + 1, name_letters);
    return end > name + owner + 1 && (!*end || *end == ':');
}

/* False if it doesn't fit. */
static bool join(char path[LONGEST_PATH], const char *folder, const char *name)
{
    return snprintf(path, LONGEST_PATH, "%s/%s", folder, name) < LONGEST_PATH;
}

static bool find_snapshot(const char *name, char snapshot[LONGEST_PATH])
{
    /* The first variable that is set counts, as in huggingface_hub. */
    static const char *const caches[][2] = {{"HF_HUB_CACHE", "."},
                                            {"HUGGINGFACE_HUB_CACHE", "."},
                                            {"HF_HOME", "hub"},
                                            {"XDG_CACHE_HOME", "huggingface/hub"},
                                            {"HOME", ".cache/huggingface/hub"},
                                            {"USERPROFILE", ".cache/huggingface/hub"}};
    const int owner = (int)strcspn(name, "/"), rest = (int)strcspn(name + owner + 1, ":");
    char model[LONGEST_PATH], within[2 * LONGEST_HUB_NAME];
    size_t i = 0;
    mapping hash;

    while (i < COUNT_OF(caches) && !environment(caches[i][0]))
        i++;
    if (i == COUNT_OF(caches))
        return false;
    snprintf(within, sizeof within, "%s/models--%.*s--%.*s", caches[i][1], owner, name, rest,
             name + owner + 1);
    if (!join(model, environment(caches[i][0]), within) || !join(snapshot, model, "refs/main") ||
        cm_map_file(snapshot, &hash, NULL) != CPUMOE_OK || !hash.size)
        return false;
    snprintf(within, sizeof within, "snapshots/%.*s", hash.size < 40 ? (int)hash.size : 40,
             (const char *)hash.data);
    cm_unmap(&hash);
    return join(snapshot, model, within) && cm_kind_of_file(snapshot) == FOLDER;
}

typedef struct {
    const char *folder, *tag;
    int depth;
    char *found;
    size_t *count;
} gguf_search;

/* Whether a file's name has the tag as a whole word. Q4_K doesn't match Q4_K_M, and F16 doesn't
 * match BF16. */
static bool has_tag(const char *name, const char *tag)
{
    for (const char *at = name; *at; at++)
        if ((at == name || strchr("-._", at[-1])) && strncasecmp(at, tag, strlen(tag)) == 0 &&
            strchr("-.", at[strlen(tag)]))
            return true;
    return !*tag;
}

/* Counts a file if it is a GGUF model with the tag. It also looks one folder deep, where large
 * models keep their parts. Of a split model only the first part counts, and an image projector
 * (mmproj) never does. */
static cpumoe_status consider_file(void *user, const char *name, cpumoe_error *error)
{
    gguf_search search = *(gguf_search *)user;
    char path[LONGEST_PATH];

    if (name[0] == '.' || !join(path, search.folder, name))
        return CPUMOE_OK;
    search.folder = path;
    if (cm_kind_of_file(path) == FOLDER && !search.depth++)
        return cm_list_folder(path, consider_file, &search, error);
    if (cm_ends_with(name, ".gguf") && has_tag(name, search.tag) && !strstr(name, "mmproj") &&
        (!strstr(name, "-of-") || strstr(name, "-00001-of-"))) {
        memcpy(search.found, path, sizeof path);
        ++*search.count;
    }
    return CPUMOE_OK;
}

cpumoe_status cm_find_in_hub_cache(const char *name, char path[LONGEST_PATH], cpumoe_error *error)
{
    const int length = (int)strcspn(name, ":");
    const char *tag = name + length + (name[length] == ':');
    char snapshot[LONGEST_PATH];
    size_t count = 0;

    if (!find_snapshot(name, snapshot))
        return FAIL(error, CPUMOE_SYSTEM_ERROR,
                    "%s: No such file or folder, and no such model in the Hugging Face cache. "
                    "If it is a model on the hub, fetch it first: hf download %.*s",
                    name, length, name);
    TRY(cm_list_folder(snapshot, consider_file, &(gguf_search){snapshot, tag, 0, path, &count},
                       error));
    if (count > 1)
        return FAIL(
            error, CPUMOE_BAD_ARGUMENT,
            "%s matches %zu GGUF files; choose one, as in %.*s:Q4_K_M, or by its path in %s", name,
            count, length, name, snapshot);
    if (!count && *tag)
        return FAIL(error, CPUMOE_SYSTEM_ERROR, "%s: no GGUF file in %s has %s in its name", name,
                    snapshot, tag);
    if (!count)
        memcpy(path, snapshot, sizeof snapshot);
    return CPUMOE_OK;
}
