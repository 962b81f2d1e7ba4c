/* The safetensors container, and a folder of such files. `error` must not be NULL here. */
#pragma once

#include "model/json.h"

/* The types of tensor that aren't a cpumoe_format. */
enum { TYPE_U8 = 0x1000, TYPE_I8, TYPE_I32, TYPE_I64, TYPE_E4M3, TYPE_E8M0, TYPE_OTHER };

/* As safetensors spells it. */
const char *cm_type_name(uint32_t type);

/* 0 for a type that we don't know. */
size_t cm_type_bytes(uint32_t type);

/* Adds the tensors of one file, which must outlive the model. */
cpumoe_status cm_parse_safetensors(cpumoe_model *model, mapping file, cpumoe_error *error);

/* A file of the folder that must hold an object. Absent if there is no such file. */
cpumoe_status cm_read_json_file(cpumoe_model *model, const char *folder, const char *name,
                                json *root, cpumoe_error *error);

/* Adds model.safetensors; or else the tensors that the index names; or else all that there are. */
cpumoe_status cm_read_safetensors_files(cpumoe_model *model, const char *folder,
                                        cpumoe_error *error);
