/* A JSON reader that builds no tree. A value is found by skipping over those before it. */
#include "model/json.h"

#include "base/error.h"
#include "base/sizes.h"

#include <string.h>

typedef struct {
    const char *at, *end;
    bool too_deep;
} scanner;

static scanner scan(text piece)
{
    return (scanner){piece.start, piece.start + piece.length, false};
}

/* Whether the next character is one of `any_of`. The `take` functions also move past what they
 * see. */
static bool sees(const scanner *from, const char *any_of)
{
    for (; from->at < from->end && *any_of; any_of++)
        if (*from->at == *any_of)
            return true;
    return false;
}

static bool take(scanner *from, const char *any_of)
{
    const bool found = sees(from, any_of);

    from->at += found;
    return found;
}

static bool take_run(scanner *from, const char *any_of)
{
    const char *start = from->at;

    while (take(from, any_of))
        continue;
    return from->at > start;
}

static bool take_word(scanner *from, const char *word)
{
    const size_t length = strlen(word);
    const bool found =
        (size_t)(from->end - from->at) >= length && memcmp(from->at, word, length) == 0;

    from->at += found ? length : 0;
    return found;
}

static const char spaces[] = " \t\r\n", digits[] = "0123456789";

/* Takes a punctuation mark, and the spaces around it. */
static bool take_mark(scanner *from, const char *any_of)
{
    take_run(from, spaces);
    const bool found = take(from, any_of);
    take_run(from, spaces);
    return found;
}

/* ---- Syntax. On failure the scanner stands at the fault. ---- */

static bool skip_string(scanner *from)
{
    if (!take(from, "\""))
        return false;
    while (from->at < from->end && (unsigned char)*from->at >= ' ') {
        const char letter = *from->at++;

        if (letter == '"')
            return true;
        if (letter != '\\' || take(from, "\"\\/bfnrt"))
            continue;
        for (int i = 0; i < 5; i++)
            if (!take(from, i ? "0123456789abcdefABCDEF" : "u"))
                return false;
    }
    return false;
}

static bool skip_number(scanner *from)
{
    take(from, "-");
    if (take_word(from, "Infinity"))
        return true;
    if (!(take(from, "0") || take_run(from, digits)) ||
        (take(from, ".") && !take_run(from, digits)))
        return false;
    if (!take(from, "eE"))
        return true;
    take(from, "+-");
    return take_run(from, digits);
}

static bool skip_value(scanner *from, int depth)
{
    const bool object = sees(from, "{");

    if (sees(from, "\""))
        return skip_string(from);
    if (!take(from, "{["))
        return sees(from, "tfnN") ? take_word(from, "true") || take_word(from, "false") ||
                                        take_word(from, "null") || take_word(from, "NaN")
                                  : skip_number(from);
    from->too_deep = depth == DEEPEST_JSON;
    take_run(from, spaces);
    if (from->too_deep || take(from, object ? "}" : "]"))
        return !from->too_deep;
    do {
        if ((object && !(skip_string(from) && take_mark(from, ":"))) ||
            !skip_value(from, depth + 1))
            return false;
    } while (take_mark(from, ","));
    return take(from, object ? "}" : "]");
}

static json take_value(scanner *from)
{
    const char *start = from->at;
    return skip_value(from, 0) ? (json){start, (size_t)(from->at - start)} : (json){0};
}

cpumoe_status cm_parse_json(text document, json *root, cpumoe_error *error)
{
    scanner from = scan(document);
    size_t line = 1;

    if (document.length > LARGEST_JSON)
        return FAIL(error, CPUMOE_UNSUPPORTED, "%zu bytes of JSON are past the limit of %d",
                    document.length, LARGEST_JSON);
    if (take_word(&from, "\xff\xfe") || take_word(&from, "\xfe\xff"))
        return FAIL(error, CPUMOE_BAD_FILE, "it is in UTF-16; save it as UTF-8");
    take_word(&from, "\xef\xbb\xbf");
    take_run(&from, spaces);
    *root = take_value(&from);
    if (root->start)
        take_run(&from, spaces);
    if (root->start && from.at == from.end)
        return CPUMOE_OK;
    if (from.too_deep)
        return FAIL(error, CPUMOE_UNSUPPORTED, "its JSON nests past the limit of %d levels",
                    DEEPEST_JSON);

    for (const char *at = document.start; at < from.at; at++)
        line += *at == '\n';
    if (from.at == from.end)
        return FAIL(error, CPUMOE_BAD_FILE, "its JSON is cut short in line %zu", line);
    return FAIL(error, CPUMOE_BAD_FILE, "bad JSON in line %zu, at \"%.*s\"", line,
                (int)size_min((size_t)(from.end - from.at), 16), from.at);
}

/* ---- Values ---- */

bool cm_json_next(json *rest, json *key, json *value)
{
    if (!rest->start)
        return false;

    scanner from = scan(*rest);
    if (!take_mark(&from, "{[,") || sees(&from, "}]"))
        return false;
    *key = (json){0};
    *value = take_value(&from);
    if (take_mark(&from, ":")) {
        *key = *value;
        *value = take_value(&from);
    }
    *rest = (json){from.at, (size_t)(from.end - from.at)};
    return true;
}

json cm_json_member(json object, const char *name)
{
    json key, value, found = {0};

    while (cm_json_next(&object, &key, &value))
        if (cm_json_is(key, name))
            found = value;
    return json_begins(found, 'n') ? (json){0} : found;
}

text cm_json_spelling(json value)
{
    if (json_begins(value, '"'))
        return (text){value.start + 1, value.length - 2};
    return value.start ? value : (text){"missing", 7};
}

bool cm_json_is(json value, const char *string)
{
    char unescaped[64];

    if (!json_begins(value, '"'))
        return false;
    if (!memchr(value.start, '\\', value.length))
        return cm_text_is(cm_json_spelling(value), string);
    return cm_json_string(value, unescaped, sizeof unescaped) && strcmp(unescaped, string) == 0;
}

static uint32_t take_hexadecimal(scanner *from)
{
    uint32_t unit = 0;

    for (int i = 0; i < 4; i++, from->at++)
        unit = 16 * unit +
               (uint32_t)(*from->at <= '9' ? *from->at - '0' : (*from->at | 32) - 'a' + 10);
    return unit;
}

/* Takes what follows a backslash, and returns its code point. Half a surrogate pair gives 0. */
static uint32_t take_escape(scanner *from)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";

    if (!take(from, "u"))
        return (uint32_t)meanings[strchr(letters, *from->at++) - letters];

    const uint32_t high = take_hexadecimal(from);
    if (high >> 11 != 0xd800 >> 11)
        return high;

    const uint32_t low = take_word(from, "\\u") ? take_hexadecimal(from) : 0;
    return high < 0xdc00 && low >> 10 == 0xdc00 >> 10
               ? 0x10000 + ((high & 1023) << 10 | (low & 1023))
               : 0;
}

bool cm_json_string(json value, char *buffer, size_t size)
{
    scanner from = scan(cm_json_spelling(value));
    size_t used = 0;

    while (json_begins(value, '"') && used + 4 < size) {
        if (from.at == from.end) {
            buffer[used] = '\0';
            return true;
        }
        if (!take(&from, "\\")) {
            buffer[used++] = *from.at++;
            continue;
        }
        const uint32_t point = take_escape(&from);
        int more = (point > 0x7f) + (point > 0x7ff) + (point > 0xffff);
        if (!point)
            return false;
        buffer[used++] = (char)((more ? 0xff80 >> more : 0) | point >> 6 * more);
        while (more--)
            buffer[used++] = (char)(0x80 | (point >> 6 * more & 63));
    }
    return false;
}

/* strtod would depend on the host's locale. This rounds a few times in double precision, which is
 * harmless, as the numbers end up as floats or are small integers. */
bool cm_json_number(json value, double *number)
{
    scanner from = scan(cm_json_spelling(value));
    const double sign = take(&from, "-") ? -1 : 1;
    double mantissa = 0, power = 1, exponent = 0;
    int places = 0;

    if (json_begins(value, '"') || !sees(&from, digits))
        return false;
    for (bool after_point = false; sees(&from, digits); after_point |= take(&from, ".")) {
        const bool kept = mantissa < 1e18;

        mantissa = kept ? 10 * mantissa + (*from.at - '0') : mantissa;
        places += !kept - after_point;
        from.at++;
    }
    if (take(&from, "eE")) {
        const double direction = sees(&from, "-") ? -1 : 1;

        for (take(&from, "+-"); sees(&from, digits); from.at++)
            exponent = 10 * exponent + direction * (*from.at - '0');
    }
    exponent += places;
    for (int i = 0; i < 400 && (i < exponent || i < -exponent); i++)
        power *= 10;
    *number = sign * (exponent < 0 || mantissa == 0 ? mantissa / power : mantissa * power);
    return true;
}

bool cm_json_size(json value, size_t *number)
{
    double real;

    if (!cm_json_number(value, &real) || !(real >= 0 && real < 0x1p53) ||
        real != (double)(size_t)real)
        return false;
    *number = (size_t)real;
    return true;
}
