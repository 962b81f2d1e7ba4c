/* Code that keeps each token's sums in registers needs the number of tokens at compile time. */
#pragma once

/* Calls CALL with `count`, from 1 to `most`, as a constant. A loop would be neater, but clang
 * unrolls it too late. */
#define WITH_CONSTANT(count, most, CALL) \
    if (1 < (most) && (count) == 1)      \
        CALL(1);                         \
    else if (2 < (most) && (count) == 2) \
        CALL(2);                         \
    else if (3 < (most) && (count) == 3) \
        CALL(3);                         \
    else if (4 < (most) && (count) == 4) \
        CALL(4);                         \
    else if (5 < (most) && (count) == 5) \
        CALL(5);                         \
    else                                 \
        CALL(most);

/* The same with an even `most`, up to 8. An odd count above 1 is rounded up, which saves code. */
#define WITH_EVEN_CONSTANT(count, most, CALL) \
    if ((count) == 1)                         \
        CALL(1);                              \
    else if (2 < (most) && (count) == 2)      \
        CALL(2);                              \
    else if (4 < (most) && (count) <= 4)      \
        CALL(4);                              \
    else if (6 < (most) && (count) <= 6)      \
        CALL(6);                              \
    else                                      \
        CALL(most);
