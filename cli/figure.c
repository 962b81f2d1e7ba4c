#include "cli/figure.h"

#include <stdlib.h>

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

void sort_values(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_doubles);
}

double median(double *values, size_t count)
{
    sort_values(values, count);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

figure figure_of(double *values, size_t count)
{
    const double middle = median(values, count);
    return (figure){middle, (values[count * 3 / 4] - values[count / 4]) / middle};
}
