/* Reading safetensors files, and the folders that hold them. These functions need an `error` that
 * is not NULL. */
#pragma once

#include "model/json.h"
#include "model/tensors.h"

/* The types of tensor that aren't a cpumoe_format. */
enum { TYPE_U8 = 0x1000, TYPE_I8, TYPE_I32, TYPE_I64, TYPE_E4M3, TYPE_E8M0, TYPE_OTHER };

/* A type's name, as safetensors spells it. */
const char *cm_type_name(uint32_t type);

/* The size of one value, or 0 for a type that we don't know. */
size_t cm_type_bytes(uint32_t type);

/* Gives the name that a JSON key spells, with any escapes undone. */
cpumoe_status cm_read_tensor_name(cpumoe_model *model, json key, text *name, cpumoe_error *error);

/* Adds the tensors of one file, which must outlive the model. */
cpumoe_status cm_parse_safetensors(cpumoe_model *model, mapping file, cpumoe_error *error);

/* Reads a JSON file that must hold an object. `root` is absent if the folder has no such file. */
cpumoe_status cm_read_json_file(cpumoe_model *model, const char *folder, const char *name,
                                json *root, cpumoe_error *error);

/* Adds a folder's tensors: those of model.safetensors if there is one, or else those that its index
 * names, or else those of every .safetensors file. */
cpumoe_status cm_read_safetensors_files(cpumoe_model *model, const char *folder,
                                        cpumoe_error *error);
