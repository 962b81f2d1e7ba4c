#include "model/json.h"

#include <math.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Each value must be a document of its own, and each number what the C library makes of it. */
static void walk(json value)
{
    char string[48];
    double number;
    json key, member;

    if (cm_parse_json(value, &member, NULL) != CPUMOE_OK || member.length != value.length)
        abort();
    if (cm_json_string(value, string, sizeof string) && !cm_json_is(value, string))
        abort();
    if (cm_json_number(value, &number) && value.length < sizeof string) {
        memcpy(string, value.start, value.length);
        string[value.length] = '\0';

        const double wanted = strtod(string, NULL);
        if (isnan(number) ||
            (fabs(wanted) < 1e200 && fabs(number - wanted) > 1e-12 * fabs(wanted) + 1e-200))
            abort();
    }
    while (cm_json_next(&value, &key, &member)) {
        if (key.start)
            walk(key);
        walk(member);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cpumoe_error error;
    json root;

    if (cm_parse_json((text){(const char *)data, size}, &root, &error) == CPUMOE_OK)
        walk(root);
    return 0;
}
