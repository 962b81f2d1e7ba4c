/* Finding a model by its name on the Hugging Face hub, in the cache that the hub's clients and
 * llama.cpp fill. Nothing is downloaded. */
#pragma once

#include "model/store.h"

/* Whether this is "OWNER/NAME" or "OWNER/NAME:TAG", rather than the path of a missing file. */
bool cm_is_hub_name(const char *name);

/* Gives the path of the model's folder, or of its GGUF file. If it has several of those, the tag
 * chooses one by a part of its name, such as Q4_K_M. */
cpumoe_status cm_find_in_hub_cache(const char *name, char path[LONGEST_PATH], cpumoe_error *error);
