/* Runs one product once, for bench/arm_model.py to trace. It is linked with one_kernel.c.
 * Its arguments are the rows, the columns and the tokens. */
#include "kernel/kernel.h"

#include <stdlib.h>

void install_one_kernel(kernel_table *table);

int main(int count, char **arguments)
{
    /* No kernel branches on its data, so zeros will do. */
    static uint8_t zeros[1 << 20];
    static float output[MOST_TOKENS * MOST_ROWS];
    static kernel_table table;
    const void *inputs[MOST_TOKENS];

    if (count != 4)
        return 2;
    for (size_t token = 0; token < MOST_TOKENS; token++)
        inputs[token] = zeros;

    const size_t columns = strtoul(arguments[2], NULL, 10);
    const product args = {.weights = zeros,
                          .row_stride = 2 * columns,
                          .rows = strtoul(arguments[1], NULL, 10),
                          .columns = columns,
                          .inputs = inputs,
                          .tokens = strtoul(arguments[3], NULL, 10),
                          .output = output,
                          .output_stride = MOST_ROWS};

    install_one_kernel(&table);
    for (size_t format = 0; format < FORMAT_COUNT; format++)
        if (table.products[format].run)
            table.products[format].run(&args);
    return 0;
}
