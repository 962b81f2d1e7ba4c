/* `cpumoe exec`: runs a program with the plug-in, and tells the user if it was never loaded. */
#include "base/exec_notes.h"
#include "base/text.h"
#include "cli/exec_system.h"
#include "cli/tool.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: cpumoe exec [--] PROGRAM [ARGUMENTS]\n"
    "\n"
    "Starts a llama.cpp program, or one that starts it, with cpumoe's plug-in. Its streams, "
    "signals\n"
    "and exit status pass through. You are told if it never loads the plug-in.\n"
    "\n"
    "CPUMOE_TAKE=experts leaves all but the routed experts to llama.cpp. Examples:\n"
    "  cpumoe exec -- llama-server -m model.gguf\n"
    "  cpumoe exec -- ollama serve\n";

#if !defined(BIN_TO_LIB)
#define BIN_TO_LIB "../lib"
#endif

void find_plugin(char path[LONGEST_TOOL_PATH])
{
    static const char *const folders[] = {".", BIN_TO_LIB, "../lib"};
    char program[LONGEST_TOOL_PATH] = "", candidate[2 * LONGEST_TOOL_PATH];
    size_t length = find_own_program(program) ? strlen(program) : 0;

    while (length && !strchr(PATH_SEPARATORS, program[length - 1]))
        length--;
    for (size_t i = 0; length && i < COUNT_OF(folders); i++) {
        snprintf(candidate, sizeof candidate, "%.*s%s/" PLUGIN_FILE, (int)length, program,
                 folders[i]);
        if (resolve_path(candidate, path))
            return;
    }
    fail("no " PLUGIN_FILE " was built or installed with this program");
}

/* Whether ggml is linked into the program itself, where the plug-in can't reach it. We look for the
 * name of an environment variable that only ggml's own code reads. The name's first letter is kept
 * apart, so that this program doesn't find it in itself. */
static bool has_ggml_built_in(const char *program)
{
    static const char rest[] = "GML_SCHED_DEBUG";
    mapping file;
    bool found = false;

    if (cm_map_file(program, &file, NULL) != CPUMOE_OK)
        return false;
    for (size_t at = 0; !found && at + sizeof rest < file.size; at++)
        found = file.data[at] == 'G' && memcmp(file.data + at + 1, rest, sizeof rest) == 0;
    cm_unmap(&file);
    return found;
}

/* Returns the letter that the plug-in wrote, or EOF, and removes the file. */
static int take_note(const char *notes)
{
    FILE *file = fopen(notes, "rb");
    const int note = file ? fgetc(file) : EOF;

    if (file)
        fclose(file);
    remove(notes);
    return note;
}

/* Exits with the status that a shell would give. */
_Noreturn static void fail_to_start(const char *name, int cause)
{
    char shown[256] = "";

    append(shown, sizeof shown, "%s", name);
    make_printable(shown);
    fprintf(stderr, "cpumoe: can't run %s: %s\n", shown, strerror(cause));
    exit(cause == ENOENT ? 127 : 126);
}

outcome run_program(char *const *words, launch how)
{
    char program[LONGEST_TOOL_PATH], plugin[LONGEST_TOOL_PATH], notes[LONGEST_TOOL_PATH];
    outcome result = {0};

    if (!find_program(words[0], program))
        fail_to_start(words[0], ENOENT);

    /* A server may run for days, so what is known already is said at once. */
    const bool hopeless = how.with_plugin && has_ggml_built_in(program);
    if (hopeless)
        warn("the plug-in can't be loaded: %s is a static build, with ggml inside it. It needs "
             "llama.cpp built with -DBUILD_SHARED_LIBS=ON, or Ollama 0.30 or later",
             words[0]);
    if (how.with_plugin)
        find_plugin(plugin);
    if (how.with_plugin && !create_notes(notes))
        fail("can't create a temporary file, %s: %s", notes, strerror(errno));

    fflush(NULL);
    const int cause = start_and_wait(program, words, how, how.with_plugin ? plugin : NULL,
                                     how.with_plugin ? notes : NULL, &result);
    const int note = how.with_plugin ? take_note(notes) : NOTE_REFUSED;
    if (cause)
        fail_to_start(words[0], cause);

    /* A plug-in that refused its host has said why. */
    if (note == EOF && !hopeless)
        warn("%s never loaded the plug-in: %s", words[0], reason_for_no_plugin());
    result.plugin_at_work = note == NOTE_AT_WORK;
    return result;
}

int exec_command(int count, char **words)
{
    const char *first = count > 1 ? words[1] : "";
    const int program_at = strcmp(first, "--") == 0 ? 2 : 1;

    if (strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0) {
        fputs(help, stdout);
        return 0;
    }
    if (program_at == 1 && first[0] == '-')
        fail_usage("unknown option %s; see `cpumoe exec --help`", first);
    if (program_at >= count)
        fail_usage("expected a program, as in `cpumoe exec -- llama-server -m model.gguf`");

    const outcome result = run_program(words + program_at, (launch){.with_plugin = true});
    if (result.signal)
        end_by_signal(result.signal);
    return result.status;
}
