/* The advice as one page of HTML, with its plots in SVG. It has no script, and loads nothing. */
#include "cli/advise/advice.h"

#include "base/text.h"

#include <math.h>
#include <string.h>

static const char style[] =
    "body{font:15px/1.45 system-ui,sans-serif;color:#1c2430;background:#fff;max-width:760px;"
    "margin:2em auto;padding:0 1em}\n"
    "h1{font-size:1.5em;margin-bottom:.3em}h2{font-size:1.1em;margin:1.8em 0 .5em}\n"
    "p{margin:.4em 0}.quiet{color:#5b6675}\n"
    "table{border-collapse:collapse;width:100%}\n"
    "td,th{padding:.3em .6em .3em 0;border-bottom:1px solid #dde2e8;text-align:left;"
    "vertical-align:baseline}\n"
    "td{overflow-wrap:anywhere}.speeds td{font-size:1.25em}.facts th{white-space:nowrap}\n"
    "pre{background:#f2f4f7;padding:.8em;white-space:pre-wrap;overflow-wrap:anywhere}\n"
    "svg{width:100%;font-size:13px}text{fill:#1c2430}line{stroke:#1c2430}.grid{stroke:#dde2e8}\n";

/* Okabe and Ito's colours, which colour-blind readers can tell apart. */
static const char *const part_colours[PARTS] = {"#0072b2", "#56b4e9", "#009e73",
                                                "#e69f00", "#999999", "#d55e00"};
static const char *const phase_colours[PHASES] = {"#0072b2", "#e69f00"};

/* A plot's labels lie to the left of LEFT. */
enum { WIDTH = 760, LEFT = 170, SPAN = WIDTH - LEFT - 10 };

static void write_text(FILE *to, const char *text)
{
    for (size_t length; *text; text += size_max(length, 1)) {
        length = printable_length((const unsigned char *)text);
        if (!length || strchr("<>&\"'", *text))
            fprintf(to, "&#%d;", length ? *text : '?');
        else
            fwrite(text, 1, length, to);
    }
}

static void write_element(FILE *to, const char *tag, const char *text)
{
    fprintf(to, "<%s>", tag);
    write_text(to, text);
    fprintf(to, "</%s>\n", tag);
}

/* ---- Plots. All their text is our own. ---- */

static void begin_plot(FILE *to, const char *title, const char *caption, int height)
{
    fprintf(to, "<h2>%s</h2>\n<p class=\"quiet\">%s</p>\n", title, caption);
    fprintf(to, "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">\n", WIDTH, height,
            title);
}

static void draw_label(FILE *to, double x, double y, const char *anchor, const char *text)
{
    fprintf(to, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">%s</text>\n", x, y + 4, anchor,
            text);
}

/* Draws a bar between two values of x, in either order, centred on y. */
static void draw_bar(FILE *to, double from, double until, double y, double height,
                     const char *colour)
{
    fprintf(to, "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" fill=\"%s\"/>\n",
            fmin(from, until), y - height / 2, fabs(until - from), height, colour);
}

static void draw_line(FILE *to, double x1, double y1, double x2, double y2, bool faint)
{
    fprintf(to, "<line x1=\"%.1f\" y1=\"%.1f\" x2=\"%.1f\" y2=\"%.1f\"%s/>\n", x1, y1, x2, y2,
            faint ? " class=\"grid\"" : "");
}

static void draw_legend(FILE *to, const char *const *names, const char *const *colours,
                        size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const double x = LEFT + 100 * (double)i;

        draw_bar(to, x, x + 12, 10, 12, colours[i]);
        draw_label(to, x + 17, 10, "start", names[i]);
    }
}

static void plot_time(const advice *self, FILE *to)
{
    char text[64];

    begin_plot(to, "Where a token's time goes",
               "Experts, dense matrices and the output matrix are timed. The rest is estimated.",
               100);
    draw_legend(to, part_names, part_colours, self->setup.disk_rate > 0 ? PARTS : PART_DISK);
    for (phase which = GENERATION; which < PHASES; which++) {
        const double y = 44 + 36 * which;
        double x = LEFT;

        snprintf(text, sizeof text, "%s, %.3g ms", phase_names[which],
                 1e3 / self->speed[which].median);
        draw_label(to, LEFT - 10, y, "end", text);
        for (part each = 0; each < PARTS; each++) {
            const double share = self->time_shares[which][each];

            draw_bar(to, x, x + SPAN * share, y, 28, part_colours[each]);
            if (share > 0.06)
                fprintf(to, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"middle\"%s>%.0f%%</text>\n",
                        x + SPAN * share / 2, y + 4,
                        each == PART_EXPERTS ? " style=\"fill:#fff\"" : "", 100 * share);
            x += SPAN * share;
        }
    }
    fputs("</svg>\n", to);
}

static void plot_gains(const advice *self, FILE *to)
{
    enum { ROW = 44, TOP = 28, FIGURES = 110 };
    const int height = TOP + ROW * (int)self->trial_count;
    double least = 0.9, most = 1.1;

    for (const trial *each = self->trials; each < self->trials + self->trial_count; each++) {
        for (const figure *gain = each->gains; gain < each->gains + PHASES; gain++) {
            least = fmin(least, gain->median - margin_of(*gain));
            most = fmax(most, gain->median + margin_of(*gain));
        }
    }

    const double scale = (SPAN - FIGURES) / (most - least), unchanged = LEFT + (1 - least) * scale;
    begin_plot(to, "What each change would gain",
               "Each was timed in turns with the model as it is. Those in bold gain more than the "
               "noise, which the whiskers show.",
               height);
    draw_legend(to, phase_names, phase_colours, PHASES);
    for (size_t i = 0; i < self->trial_count; i++) {
        const trial *each = &self->trials[i];
        const double top = TOP + ROW * (double)i;

        draw_line(to, 0, top, WIDTH, top, true);
        fprintf(to, "<g font-weight=\"%s\">\n", each->advised ? "bold" : "normal");
        draw_label(to, LEFT - 10, top + ROW / 2.0, "end", each->name);
        for (phase which = GENERATION; which < PHASES; which++) {
            const figure gain = each->gains[which];
            const double x = unchanged + (gain.median - 1) * scale, y = top + 14 + 16 * which;

            draw_bar(to, unchanged, x, y, 13, phase_colours[which]);
            draw_line(to, x - margin_of(gain) * scale, y, x + margin_of(gain) * scale, y, false);
            draw_label(to, WIDTH, y, "end", gain_text(gain));
        }
        fputs("</g>\n", to);
    }
    draw_line(to, unchanged, TOP, unchanged, height, false);
    fputs("</svg>\n", to);
}

static void plot_turns(const advice *self, FILE *to)
{
    enum { MIDDLE = 90, REACH = 56 };
    double changes[PHASES][MOST_TURNS], largest = 0.1;
    char text[32];

    for (phase which = GENERATION; which < PHASES; which++) {
        for (size_t i = 0; i < self->turn_count; i++) {
            changes[which][i] =
                1 / turn_seconds(&self->turns[i], which) / self->speed[which].median - 1;
            largest = fmax(largest, ceil(10 * fabs(changes[which][i])) / 10);
        }
    }
    begin_plot(to, "How steady the machine was",
               "The model's speed in each of its turns, from the first to the last.",
               MIDDLE + REACH + 10);
    draw_legend(to, phase_names, phase_colours, PHASES);
    for (int side = -1; side <= 1; side++) {
        snprintf(text, sizeof text, "%+.0f%%", 100 * side * largest);
        draw_line(to, LEFT, MIDDLE - side * REACH, LEFT + SPAN, MIDDLE - side * REACH, true);
        draw_label(to, LEFT - 10, MIDDLE - side * REACH, "end", side ? text : "median");
    }
    for (phase which = GENERATION; which < PHASES; which++) {
        fprintf(to, "<polyline fill=\"none\" stroke-width=\"2\" stroke=\"%s\" points=\"",
                phase_colours[which]);
        for (size_t i = 0; i < self->turn_count; i++)
            fprintf(to, "%.1f,%.1f ", LEFT + SPAN * (double)i / (double)(self->turn_count - 1),
                    MIDDLE - REACH * changes[which][i] / largest);
        fputs("\"/>\n", to);
    }
    fputs("</svg>\n", to);
}

/* ---- The page ---- */

static void write_speeds(const advice *self, FILE *to)
{
    fputs("<h2>Tokens a second to expect</h2>\n<table class=\"speeds\">\n"
          "<tr><th></th><th>Generation</th><th>Prompt</th></tr>\n",
          to);
    fprintf(to, "<tr><th>On this CPU</th><td>%s</td><td>%s</td></tr>\n",
            speed_text(self->speed[GENERATION]), speed_text(self->speed[PROMPT]));
    if (self->sum.expert_bytes > 0)
        fprintf(to, "<tr><th>With a GPU and --cpu-moe, at most</th><td>%s</td><td>%s</td></tr>\n",
                speed_text(self->speed_beside_gpu[GENERATION]),
                speed_text(self->speed_beside_gpu[PROMPT]));
    fputs("</table>\n", to);
    write_element(to, "p", self->caveat);
}

static void write_fact(FILE *to, const char *name, const char *text)
{
    fprintf(to, "<tr><th>%s</th>", name);
    write_element(to, "td", text);
    fputs("</tr>\n", to);
}

static void write_facts(const advice *self, FILE *to)
{
    const cpumoe_context_info *machine = self->machine;
    const double *reads = self->sum.token_bytes;
    char text[512];

    fputs("<h2>For a bug report</h2>\n<table class=\"facts\">\n", to);
    write_fact(to, "cpumoe", cpumoe_version());
    write_fact(to, "Model", self->model ? self->model : self->preset);
    snprintf(text, sizeof text, "%s of experts, %s of dense matrices, %s of the output matrix",
             size_text(reads[PART_EXPERTS]), size_text(reads[PART_DENSE]),
             size_text(reads[PART_OUTPUT]));
    write_fact(to, "A token reads", text);
    write_fact(to, "CPU features", machine->features);
    snprintf(text, sizeof text, "%s (%s)", machine->isa, machine->isa_reason);
    write_fact(to, "Rung", text);
    snprintf(text, sizeof text, "%zu (%s), which had a CPU %.0f%% of the time", machine->threads,
             machine->threads_reason, 100 * self->cpu_share.median);
    write_fact(to, "Threads", text);
    snprintf(text, sizeof text, "%s, read at %.1f GB/s; %s of last-level cache",
             size_text(self->memory), self->read_limit.median / 1e9,
             size_text((double)machine->cache_bytes));
    write_fact(to, "Memory", text);
    fputs("</table>\n", to);
}

void write_advice_as_html(const advice *self, FILE *to)
{
    fprintf(to,
            "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\"/>\n"
            "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\"/>\n"
            "<title>cpumoe advise</title>\n<style>\n%s</style>\n</head>\n<body>\n",
            style);
    fputs("<h1>How fast this model can run</h1>\n", to);
    write_element(to, "p", self->model_line);
    write_element(to, "p", self->machine_line);
    write_speeds(self, to);
    fputs("<h2>What limits it</h2>\n", to);
    for (size_t i = 0; i < self->cause_count; i++)
        write_element(to, "p", self->causes[i].text);
    plot_time(self, to);
    if (self->trial_count)
        plot_gains(self, to);
    fputs("<h2>To run it</h2>\n", to);
    write_element(to, "pre", self->command);
    for (size_t i = 0; i < self->note_count; i++)
        write_element(to, "p", self->notes[i]);
    plot_turns(self, to);
    write_facts(self, to);
    fputs("</body>\n</html>\n", to);
}
