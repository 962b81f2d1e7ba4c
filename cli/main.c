/* The `cpumoe` program: hands its arguments to the command that they name. */
#include "cli/exec.h"
#include "cli/tool.h"

#include <stdio.h>
#include <string.h>

static const char help[] =
    "Usage: cpumoe COMMAND [OPTIONS]\n"
    "\n"
    "Runs Mixture-of-Experts layers on the CPU.\n"
    "\n"
    "  advise   tell how fast a model can run, and what to change\n"
    "  exec     start a llama.cpp program with the plug-in\n"
    "  compare  run your llama-bench without and with the plug-in\n"
    "  run      compute one layer of a model on an array of tokens\n"
    "  bench    time a layer, beside this machine's limits\n"
    "  info     describe this CPU, the kernels chosen for it, and a model's layers\n"
    "  check    compare every kernel that this CPU can run with the reference\n"
    "\n"
    "  --version       print the version\n"
    "  --plugin-path   print the path of the plug-in for llama.cpp\n"
    "\n"
    "A rung is an instruction set that cpumoe has kernels for, such as avx2.\n"
    "Each command has --help. Example:\n"
    "  cpumoe advise model.gguf\n";

static void print_plugin_path(void)
{
    char path[LONGEST_TOOL_PATH];

    find_plugin(path);
    puts(path);
}

static int dispatch(int count, char **words)
{
    static const struct {
        const char *name;
        int (*run)(int count, char **words);
    } commands[] = {{"advise", advise_command},   {"exec", exec_command},
                    {"compare", compare_command}, {"run", run_command},
                    {"bench", bench_command},     {"info", info_command},
                    {"check", check_command}};
    static const char names[] = "advise, exec, compare, run, bench, info or check";

    if (count < 2)
        fail_usage("expected a command: %s; see `cpumoe --help`", names);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(words[1], commands[i].name) == 0)
            return commands[i].run(count - 1, words + 1);
    if (strcmp(words[1], "--version") == 0)
        printf("cpumoe %s\n", cpumoe_version());
    else if (strcmp(words[1], "--plugin-path") == 0)
        print_plugin_path();
    else if (strcmp(words[1], "--help") == 0 || strcmp(words[1], "-h") == 0)
        fputs(help, stdout);
    else
        fail_usage("unknown command \"%s\"; expected %s", words[1], names);
    return 0;
}

int main(int count, char **words)
{
    program_name = words[0];

    const int status = dispatch(count, words);

    if (fflush(stdout) != 0 || ferror(stdout))
        fail("can't write to standard output");
    return status;
}
