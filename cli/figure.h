/* What is reported of a measurement that was made in several rounds. */
#pragma once

#include <stddef.h>

/* In ascending order. */
void sort_values(double *values, size_t count);

/* This sorts the values too. */
double median(double *values, size_t count);

/* The median of some rounds, and the range between their quartiles over that median. */
typedef struct {
    double median, spread;
} figure;

/* This sorts the values too. */
figure figure_of(double *values, size_t count);

/* That range in the figure's own unit. It is printed after "+/-". */
static inline double margin_of(figure value)
{
    return value.median * value.spread;
}
