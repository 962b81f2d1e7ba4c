/* files.h, for Linux. */
#include "cli/files.h"

#include "cli/platform.h"
#include "cli/tool.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The regular file that is being replaced, and its successor. Both are empty for other outputs. */
static char target[LONGEST_TOOL_PATH], temporary[LONGEST_TOOL_PATH + 64];

_Noreturn static void fail_to_write(const char *path)
{
    fail("can't write %s: %s", strcmp(path, "-") ? path : "to standard output", strerror(errno));
}

FILE *open_input(const char *path)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");

    if (!file)
        fail("%s: %s", path, strerror(errno));
    if (file == stdin && isatty(STDIN_FILENO))
        fail("standard input is a terminal; redirect it, or name a file");
    return file;
}

/* ---- What a path leads to ---- */

static bool look_up(const char *path, int standard_stream, struct stat *facts)
{
    return (strcmp(path, "-") == 0 ? fstat(standard_stream, facts) : stat(path, facts)) == 0;
}

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Whether this process has the file mapped. That is how we know the files of an open model, which
 * keeps them all mapped: every part, every shard and its configuration. */
static bool is_mapped(const struct stat *file)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[LONGEST_TOOL_PATH + 256];
    struct stat mapped;
    bool found = false;

    while (maps && !found && fgets(line, sizeof line, maps)) {
        line[strcspn(line, "\n")] = '\0';
        found = stat(line + strcspn(line, "/"), &mapped) == 0 && same_file(&mapped, file);
    }
    if (maps)
        fclose(maps);
    return found;
}

/* Returns a descriptor that we inherited for writing to this file, or -1. Writing through it keeps
 * what the shell arranged, such as ">>". We look past standard error only if the path is a link,
 * like /dev/fd/3. */
static int inherited_descriptor(const char *path, const struct stat *file)
{
    struct stat facts;
    const int end = lstat(path, &facts) == 0 && S_ISLNK(facts.st_mode) ? 1024 : STDERR_FILENO + 1;

    for (int descriptor = STDOUT_FILENO; descriptor < end; descriptor++)
        if (fstat(descriptor, &facts) == 0 && same_file(&facts, file) &&
            (fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY)
            return descriptor;
    return -1;
}

/* The length of the path's folder, with its last slash. */
static int folder_length(const char *path)
{
    return strrchr(path, '/') ? (int)(strrchr(path, '/') - path) + 1 : 0;
}

/* Sets `target`. A symbolic link stays, and the file that it names is written, even a new one. */
static void follow_links(const char *path)
{
    char link[LONGEST_TOOL_PATH];
    ssize_t length;

    target[0] = '\0';
    append(target, sizeof target, "%s", path);
    while ((length = readlink(target, link, sizeof link)) > 0) {
        target[link[0] == '/' ? 0 : folder_length(target)] = '\0';
        append(target, sizeof target, "%.*s", (int)length, link);
    }
}

/* Whether the output exists. Any other failure to find it, such as a loop of links, is fatal. */
static bool find_output(const char *path, struct stat *facts)
{
    if (look_up(path, STDOUT_FILENO, facts))
        return true;
    if (errno != ENOENT || !path[0])
        fail_to_write(path);
    return false;
}

void check_output(const char *path, const char *const *inputs)
{
    struct stat output, input;

    if (!find_output(path, &output)) {
        follow_links(path);
        target[folder_length(target)] = '\0';
        if (access(target[0] ? target : ".", W_OK) != 0)
            fail_to_write(path);
        return;
    }
    if (S_ISDIR(output.st_mode))
        fail("the output %s is a folder; name a file in it", path);
    if (!S_ISREG(output.st_mode))
        return;
    if (is_mapped(&output))
        fail("the output %s is one of the model's files; name another", path);
    for (; *inputs; inputs++)
        if (look_up(*inputs, STDIN_FILENO, &input) && same_file(&input, &output))
            fail("the output %s is also the input %s; name another", path, *inputs);
}

/* ---- Writing ---- */

static void remove_temporary(void)
{
    unlink(temporary);
}

static void end_by_signal(int number)
{
    unlink(temporary);
    signal(number, SIG_DFL);
    raise(number);
}

static FILE *begin_replacement(const char *path, const struct stat *old)
{
    static const int endings[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU};

    if (old && access(path, W_OK) != 0)
        return NULL;
    follow_links(path);
    snprintf(temporary, sizeof temporary, "%.*scpumoe.%ld.part", folder_length(target), target,
             (long)getpid());
    atexit(remove_temporary);
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (signal(endings[i], end_by_signal) == SIG_IGN)
            signal(endings[i], SIG_IGN);

    FILE *file = fopen(temporary, "wbx");
    if (file && old)
        fchmod(fileno(file), old->st_mode & 0777);
    return file;
}

FILE *begin_output(const char *path)
{
    struct stat old;
    const bool exists = find_output(path, &old);
    const int descriptor = exists ? inherited_descriptor(path, &old) : -1;
    FILE *file;

    signal(SIGXFSZ, SIG_IGN); /* so that a limit on file size is an error, and we clean up */
    if (descriptor == STDOUT_FILENO || strcmp(path, "-") == 0)
        file = stdout;
    else if (descriptor >= 0)
        file = fdopen(dup(descriptor), "wb");
    else if (exists && !S_ISREG(old.st_mode))
        file = fopen(path, "wb");
    else
        file = begin_replacement(path, exists ? &old : NULL);
    if (!file)
        fail_to_write(path);
    return file;
}

void end_output(FILE *file, const char *path)
{
    if (fflush(file) != 0 || ferror(file) || (temporary[0] && fsync(fileno(file)) != 0) ||
        (file != stdout && fclose(file) != 0) || (temporary[0] && rename(temporary, target) != 0))
        fail_to_write(path);
    temporary[0] = '\0';
}
