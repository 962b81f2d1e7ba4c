/* Arrays that grow. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* Makes room for `count` items, and keeps those that are there. `items_pointer` is the address of
 * the array's pointer. Returns false for lack of memory, and the array then stays as it was. */
static inline bool make_room(void *items_pointer, size_t *capacity, size_t count, size_t item_size)
{
    void *items;

    if (count <= *capacity)
        return true;
    memcpy((void *)&items, items_pointer, sizeof items);
    items = realloc(items, (count + count / 2) * item_size);
    if (!items)
        return false;
    memcpy(items_pointer, (void *)&items, sizeof items);
    *capacity = count + count / 2;
    return true;
}
