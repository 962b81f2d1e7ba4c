/* The plug-in goes in by $LD_PRELOAD, which every build obeys and its children inherit. */
#include "base/exec_notes.h"
#include "cli/exec_system.h"
#include "cli/tool.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* ---- Files ---- */

bool resolve_path(const char *name, char path[LONGEST_TOOL_PATH])
{
    return realpath(name, path) != NULL;
}

bool find_own_program(char path[LONGEST_TOOL_PATH])
{
    return resolve_path("/proc/self/exe", path);
}

bool find_program(const char *name, char path[LONGEST_TOOL_PATH])
{
    const char *folders = getenv("PATH");

    if (strchr(name, '/'))
        return snprintf(path, LONGEST_TOOL_PATH, "%s", name) < LONGEST_TOOL_PATH;
    for (const char *rest = folders ? folders : "/bin:/usr/bin";; rest++) {
        const int length = (int)strcspn(rest, ":");

        snprintf(path, LONGEST_TOOL_PATH, "%.*s%s/%s", length, rest, length ? "" : ".", name);
        if (cm_kind_of_file(path) == OTHER_FILE && access(path, X_OK) == 0)
            return true;
        rest += length;
        if (!*rest)
            return false;
    }
}

/* $LD_PRELOAD has no way to quote its separators. */
static const char separators[] = " :";

bool create_notes(char path[LONGEST_TOOL_PATH])
{
    const char *folder = getenv("TMPDIR");

    snprintf(path, LONGEST_TOOL_PATH, "%s/cpumoe-exec-XXXXXX",
             folder && folder[0] == '/' && !strpbrk(folder, separators) ? folder : "/tmp");

    const int file = mkstemp(path);
    return file >= 0 && close(file) == 0;
}

/* ---- In the child ---- */

/* Leaves the user's other libraries in the list, and adds `plugin` unless it is NULL. */
static bool set_preloads(const char *plugin)
{
    const char *variable = getenv("LD_PRELOAD"), *old = variable ? variable : "";
    const size_t size = strlen(old) + (plugin ? strlen(plugin) : 0) + 3;
    char *list = calloc(size, 1);

    for (const char *rest = old + strspn(old, separators); list && *rest;) {
        const size_t length = strcspn(rest, separators);

        if (!memmem(rest, length, PLUGIN_FILE, strlen(PLUGIN_FILE)))
            append(list, size, "%s%.*s", *list ? ":" : "", (int)length, rest);
        rest += length + strspn(rest + length, separators);
    }
    if (list && plugin)
        append(list, size, "%s%s", *list ? ":" : "", plugin);

    const bool done = list && (*list ? setenv("LD_PRELOAD", list, 1) : unsetenv("LD_PRELOAD")) == 0;
    free(list);
    return done;
}

/* Returns only if it fails, with errno set. */
static void become_program(const char *program, char *const *words, launch how, const char *plugin,
                           const char *notes)
{
    const char *backend = getenv("GGML_BACKEND_PATH");

    if (!plugin && backend && strstr(backend, PLUGIN_FILE))
        unsetenv("GGML_BACKEND_PATH");
    if (set_preloads(plugin) && (!notes || setenv(EXEC_NOTES, notes, 1) == 0) &&
        (!how.output || dup2(fileno(how.output), STDOUT_FILENO) >= 0) &&
        (!how.errors || dup2(fileno(how.errors), STDERR_FILENO) >= 0))
        execvp(program, words);
}

/* ---- In the parent ---- */

/* Waits for the program, and passes on the `signals`, which must be blocked.
 *
 * A signal from the terminal is not passed on. It has reached the program already, and llama-server
 * takes a second interrupt as an order to stop at once. The exception is a hang-up, which the
 * terminal sends only to the session's leader. */
static int pass_signals_until_exit(pid_t child, const sigset_t *signals)
{
    int status = 0;

    while (waitpid(child, &status, WNOHANG) == 0) {
        siginfo_t sender;
        const int number = sigwaitinfo(signals, &sender);

        if (number > 0 && number != SIGCHLD &&
            (sender.si_code != SI_KERNEL || (number == SIGHUP && getsid(0) == getpid())))
            kill(child, number);
    }
    return status;
}

static int fork_and_wait(const char *program, char *const *words, launch how, const char *plugin,
                         const char *notes, int *status)
{
    static const int awaited[] = {SIGCHLD, SIGHUP,  SIGINT,  SIGQUIT,
                                  SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};
    sigset_t signals, old_mask;
    int causes[2], cause = 0; /* a pipe that brings back the errno of a failed start */

    if (pipe2(causes, O_CLOEXEC) != 0)
        return errno;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(awaited); i++)
        sigaddset(&signals, awaited[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &old_mask);

    const pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* the one signal that we can't pass on ourselves */
        sigprocmask(SIG_SETMASK, &old_mask, NULL);
        become_program(program, words, how, plugin, notes);
        cause = errno;
        _exit(write(causes[1], &cause, sizeof cause) < 0 ? 126 : 127);
    }
    cause = child < 0 ? errno : 0;
    close(causes[1]);
    if (child > 0 && read(causes[0], &cause, sizeof cause) <= 0)
        cause = 0;
    close(causes[0]);
    if (child > 0)
        *status = pass_signals_until_exit(child, &signals);

    /* Discard the signals that came too late for the program, so that they don't end us before we
     * have cleaned up. */
    while (sigtimedwait(&signals, NULL, &(struct timespec){0}) > 0)
        ;
    sigprocmask(SIG_SETMASK, &old_mask, NULL);
    return cause;
}

int start_and_wait(const char *program, char *const *words, launch how, const char *plugin,
                   const char *notes, outcome *result)
{
    const bool needs_link = plugin && strpbrk(plugin, separators);
    char link[LONGEST_TOOL_PATH + sizeof PLUGIN_FILE + 1] = "";
    int status = 0;

    if (needs_link) {
        append(link, sizeof link, "%s-" PLUGIN_FILE, notes);
        if (symlink(plugin, link) != 0)
            return errno;
    }

    const int cause =
        fork_and_wait(program, words, how, needs_link ? link : plugin, notes, &status);
    if (needs_link)
        remove(link);
    result->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    result->status = result->signal ? 128 + result->signal : WEXITSTATUS(status);
    return cause;
}

const char *reason_for_no_plugin(void)
{
    return "it loaded no model with llama.cpp's shared libraries, or it dropped LD_PRELOAD on the "
           "way, as sudo and docker do";
}

void end_by_signal(int number)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); /* the program's own core is the one to keep */
    signal(number, SIG_DFL);
    raise(number);
}
