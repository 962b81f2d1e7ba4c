/* The advice as one screen of text, and as JSON. */
#include "cli/advise/advice.h"

#include "base/text.h"
#include "cli/json.h"

#include <math.h>
#include <string.h>

const char *const phase_names[PHASES] = {"generation", "prompt"};
const char *const part_names[PARTS] = {"experts", "dense", "output", "attention", "host", "disk"};

enum { LONGEST_PHRASE = 48 };

static char *new_phrase(void)
{
    static char phrases[8][LONGEST_PHRASE];
    static size_t next;

    return phrases[next++ % COUNT_OF(phrases)];
}

const char *size_text(double bytes)
{
    char *text = new_phrase();

    snprintf(text, LONGEST_PHRASE, bytes < 1e9 ? "%.*f MB" : "%.*f GB",
             bytes < 1e8 || (bytes >= 1e9 && bytes < 1e11), bytes / (bytes < 1e9 ? 1e6 : 1e9));
    return text;
}

const char *speed_text(figure speed)
{
    const int decimals = speed.median < 2 ? 2 : speed.median < 100;
    char *text = new_phrase();

    snprintf(text, LONGEST_PHRASE, "%.*f +/- %.*f", decimals, speed.median, decimals,
             margin_of(speed));
    return text;
}

const char *gain_text(figure gain)
{
    char *text = new_phrase();

    snprintf(text, LONGEST_PHRASE, "%+.0f%% +/- %.0f", round(100 * (gain.median - 1)) + 0.0,
             ceil(100 * margin_of(gain)));
    return text;
}

/* ---- Text ---- */

enum { SCREEN_WIDTH = 80 };

/* Breaks between words. Lines after the first are indented further. */
static void print_wrapped(const char *text)
{
    for (int indent = 2; *text; indent = 4) {
        int length = (int)size_min(strlen(text), (size_t)(SCREEN_WIDTH - indent));

        while (length > 1 && text[length] && text[length] != ' ')
            length--;
        printf("%*s%.*s\n", indent, "", length, text);
        text += length + (text[length] == ' ');
    }
}

static void print_row(const char *name, const char *generation, const char *prompt)
{
    printf("%-42s %17s %17s\n", name, generation, prompt);
}

static void print_speeds(const advice *self)
{
    print_row("Tokens a second to expect", "generation", "prompt");
    print_row("  on this CPU", speed_text(self->speed[GENERATION]),
              speed_text(self->speed[PROMPT]));
    if (self->sum.expert_bytes > 0)
        print_row("  with a GPU and --cpu-moe, at most",
                  speed_text(self->speed_beside_gpu[GENERATION]),
                  speed_text(self->speed_beside_gpu[PROMPT]));
    print_wrapped(self->caveat);
}

static void print_trials(const advice *self)
{
    char others[MOST_TRIALS * sizeof self->trials->name] = "", name[80];
    bool advised = false;

    for (const trial *each = self->trials; each < self->trials + self->trial_count; each++) {
        if (!each->advised) {
            append(others, sizeof others, "%s%s", others[0] ? "; " : "No clear gain: ", each->name);
            continue;
        }
        if (!advised)
            print_row("What would help", "generation", "prompt");
        snprintf(name, sizeof name, "  %s", each->name);
        print_row(name, gain_text(each->gains[GENERATION]), gain_text(each->gains[PROMPT]));
        advised = true;
    }
    if (!advised)
        printf("Nothing that was tried would help\n");
    if (others[0])
        append(others, sizeof others, ".");
    print_wrapped(others);
}

void print_advice(const advice *self)
{
    static char command[sizeof self->command];

    printf("Model    %s\nMachine  %s\n\n", self->model_line, self->machine_line);
    print_speeds(self);
    printf("\nWhat limits it\n");
    for (size_t i = 0; i < self->cause_count; i++)
        print_wrapped(self->causes[i].text);
    printf("\n");
    print_trials(self);

    memcpy(command, self->command, sizeof command);
    make_printable(command);
    printf("\nTo run it\n  %s\n", command);
    for (size_t i = 0; i < self->note_count; i++)
        print_wrapped(self->notes[i]);
}

/* ---- JSON ---- */

static void speeds_as_json(const figure speeds[PHASES])
{
    json_number("generation_tokens_per_second", speeds[GENERATION].median);
    json_number("prompt_tokens_per_second", speeds[PROMPT].median);
    json_number("generation_spread", speeds[GENERATION].spread);
    json_number("prompt_spread", speeds[PROMPT].spread);
}

static void model_as_json(const advice *self)
{
    json_open("model", '{');
    json_string("path", self->path);
    json_string("preset", self->preset);
    json_string("architecture", self->architecture);
    json_string("dtype", self->dtype);
    json_number("layers", (double)self->matrices.layers);
    json_number("bytes", self->sum.bytes);
    json_open("bytes_per_token", '{');
    for (part each = 0; each <= PART_OUTPUT; each++)
        json_number(part_names[each], self->sum.token_bytes[each]);
    json_close('}');
    json_number("operations_per_prompt_token", self->sum.token_operations);
    json_number("attention_products_per_position", self->matrices.attention_products);
    json_close('}');
}

static void machine_as_json(const advice *self)
{
    json_open("machine", '{');
    json_string("cpu", self->machine->cpu);
    json_string("isa", self->machine->isa);
    json_number("threads", (double)self->machine->threads);
    json_number("cores", (double)self->cores);
    json_number("cpu_quota", self->machine->cpu_quota);
    json_number("cpu_share", self->cpu_share.median);
    json_number("memory_bytes", self->memory);
    json_number("read_limit_gbs", self->read_limit.median / 1e9);
    json_number("disk_gbs", self->setup.disk_rate > 0 ? self->setup.disk_rate / 1e9 : NAN);
    json_close('}');
}

static void trials_as_json(const advice *self, const char *key, bool advised)
{
    static const char *const changes[] = {"threads", "quantization", "huge_pages", "numa"};

    json_open(key, '[');
    for (const trial *each = self->trials; each < self->trials + self->trial_count; each++) {
        if (each->advised != advised)
            continue;
        json_open(NULL, '{');
        json_string("change", changes[each->what]);
        json_number("threads", (double)each->threads);
        json_string("dtype", each->dtype ? each->dtype : self->dtype);
        json_number("bytes", each->bytes);
        json_number("generation_gain", each->gains[GENERATION].median);
        json_number("prompt_gain", each->gains[PROMPT].median);
        json_number("generation_spread", each->gains[GENERATION].spread);
        json_number("prompt_spread", each->gains[PROMPT].spread);
        json_close('}');
    }
    json_close(']');
}

void print_advice_as_json(const advice *self)
{
    json_open(NULL, '{');
    speeds_as_json(self->speed);
    json_number("schema", 1);
    json_string("version", cpumoe_version());
    json_number("context", (double)self->setup.context);
    json_string("attention", self->matrices.attention_products == 0 ? "left out"
                             : self->matrices.has_other_mixing      ? "partly estimated"
                                                                    : "estimated");
    json_open("with_gpu", '{');
    speeds_as_json(self->speed_beside_gpu);
    json_close('}');
    model_as_json(self);
    machine_as_json(self);
    json_open("time_shares", '{');
    for (phase which = GENERATION; which < PHASES; which++) {
        json_open(phase_names[which], '{');
        for (part each = 0; each < PARTS; each++)
            json_number(part_names[each], self->time_shares[which][each]);
        json_close('}');
    }
    json_close('}');
    json_number("share_of_read_limit", self->read_share.median);
    json_number("share_of_peak", self->peak_share.median);
    json_open("limits", '[');
    for (const cause *each = self->causes; each < self->causes + self->cause_count; each++) {
        json_open(NULL, '{');
        json_string("cause", each->key);
        json_string("text", each->text);
        json_close('}');
    }
    json_close(']');
    trials_as_json(self, "advice", true);
    trials_as_json(self, "no_gain", false);
    json_string("command", self->command);
    json_open("notes", '[');
    for (size_t i = 0; i < self->note_count; i++)
        json_string(NULL, self->notes[i]);
    json_close(']');
    json_close('}');
}
