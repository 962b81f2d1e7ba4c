/* What the tool needs of the operating system. */
#pragma once

#include "os/system.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { LONGEST_TOOL_PATH = 4096 };

/* Memory that ends, or else begins, at a page which faults. */
typedef struct {
    uint8_t *data;
    void *pages;
    size_t page_bytes;
} guarded_memory;

guarded_memory allocate_guarded(size_t bytes, bool guard_the_end);
void free_guarded(guarded_memory *memory);

long page_faults(void);

/* Whether the system gives huge pages to a program that asks for them. */
bool has_huge_pages(void);

/* NULL if the library or the symbol is missing, and always in a static build. */
void *open_cuda_driver(void);
void *library_symbol(void *library, const char *name);
