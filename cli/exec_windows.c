/* Windows has no $LD_PRELOAD. A build that loads its backends at run time reads $GGML_BACKEND_PATH.
 * For the others, the program's first thread is given a call of LoadLibrary to make before main. */
#include "base/exec_notes.h"
#include "cli/exec_system.h"
#include "cli/tool.h"

#include <errno.h>
#include <io.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

/* ---- Files ---- */

static bool fits(DWORD length)
{
    return length && length < LONGEST_TOOL_PATH;
}

bool resolve_path(const char *name, char path[LONGEST_TOOL_PATH])
{
    return fits(GetFullPathNameA(name, LONGEST_TOOL_PATH, path, NULL)) && _access(path, 0) == 0;
}

bool find_own_program(char path[LONGEST_TOOL_PATH])
{
    return fits(GetModuleFileNameA(NULL, path, LONGEST_TOOL_PATH));
}

bool find_program(const char *name, char path[LONGEST_TOOL_PATH])
{
    return fits(SearchPathA(NULL, name, ".exe", LONGEST_TOOL_PATH, path, NULL));
}

bool create_notes(char path[LONGEST_TOOL_PATH])
{
    char folder[LONGEST_TOOL_PATH];

    path[0] = '\0';
    errno = EACCES;
    return fits(GetTempPathA(sizeof folder, folder)) && GetTempFileNameA(folder, "moe", 0, path);
}

/* ---- Starting ---- */

/* Joins the words into one command line, which a Windows program splits for itself. Within the
 * quotes around a word, a quote gets a backslash before it, and backslashes that come before any
 * quote are doubled. */
static char *join_words(char *const *words)
{
    size_t size = 1;

    for (char *const *word = words; *word; word++)
        size += 2 * strlen(*word) + 3;

    char *line = calloc(size, 1), *end = line;
    for (char *const *word = words; line && *word; word++) {
        const bool quoted = !**word || strpbrk(*word, " \t\n\"");
        size_t backslashes = 0;

        if (word != words)
            *end++ = ' ';
        if (quoted)
            *end++ = '"';
        for (const char *next = *word;; next++) {
            const size_t more = *next == '"' ? backslashes + 1 : !*next && quoted ? backslashes : 0;

            end = (char *)memset(end, '\\', more) + more;
            if (!*next)
                break;
            backslashes = *next == '\\' ? backslashes + 1 : 0;
            *end++ = *next;
        }
        if (quoted)
            *end++ = '"';
    }
    return line;
}

static bool names_another_backend(const char *path)
{
    return path && *path && !strstr(path, PLUGIN_FILE);
}

static void set_variables(const char *plugin, const char *notes)
{
    if (!names_another_backend(getenv("GGML_BACKEND_PATH")))
        SetEnvironmentVariableA("GGML_BACKEND_PATH", plugin);
    SetEnvironmentVariableA(EXEC_NOTES, notes);
}

static HANDLE stream_for(FILE *file, DWORD standard)
{
    HANDLE handle = file ? (HANDLE)_get_osfhandle(fileno(file)) : GetStdHandle(standard);

    SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
    return handle;
}

/* Has the child's first thread load the plug-in before main. We can name LoadLibrary for it, as
 * kernel32 has the same address in every process. A failure shows later, as a missing note. */
static void queue_loading(const PROCESS_INFORMATION *child, const char *plugin)
{
    wchar_t path[LONGEST_TOOL_PATH] = L"";
    void *copy = VirtualAllocEx(child->hProcess, NULL, sizeof path, MEM_COMMIT, PAGE_READWRITE);
    const FARPROC load = GetProcAddress(GetModuleHandleA("kernel32.dll"), "LoadLibraryW");

    if (copy && MultiByteToWideChar(CP_UTF8, 0, plugin, -1, path, COUNT_OF(path)) &&
        WriteProcessMemory(child->hProcess, copy, path, sizeof path, NULL))
        QueueUserAPC((PAPCFUNC)(void (*)(void))load, child->hThread, (ULONG_PTR)copy);
}

/* The program shares our console, and gets Ctrl-C from it. We stay to wait. */
static BOOL WINAPI leave_to_the_program(DWORD event)
{
    return event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT;
}

/* Puts the program in a Windows job object, which ends it if we are killed. Its own children may
 * leave the object. */
static HANDLE tie_to_us(HANDLE process)
{
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {.BasicLimitInformation.LimitFlags =
                                                       JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE |
                                                       JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK};
    HANDLE job = CreateJobObjectA(NULL, NULL);

    SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
    AssignProcessToJobObject(job, process);
    return job;
}

int start_and_wait(const char *program, char *const *words, launch how, const char *plugin,
                   const char *notes, outcome *result)
{
    STARTUPINFOA streams = {.cb = sizeof streams,
                            .dwFlags = STARTF_USESTDHANDLES,
                            .hStdInput = stream_for(NULL, STD_INPUT_HANDLE),
                            .hStdOutput = stream_for(how.output, STD_OUTPUT_HANDLE),
                            .hStdError = stream_for(how.errors, STD_ERROR_HANDLE)};
    PROCESS_INFORMATION child;
    char *line = join_words(words);
    DWORD status = 1;

    if (!line)
        return ENOMEM;
    set_variables(plugin, notes);

    const bool started = CreateProcessA(program, line, NULL, NULL, TRUE, CREATE_SUSPENDED, NULL,
                                        NULL, &streams, &child);
    const int cause = started ? 0 : GetLastError() == ERROR_ACCESS_DENIED ? EACCES : ENOEXEC;
    free(line);
    if (cause)
        return cause;

    HANDLE job = tie_to_us(child.hProcess);
    if (plugin)
        queue_loading(&child, plugin);
    SetConsoleCtrlHandler(leave_to_the_program, TRUE);
    ResumeThread(child.hThread);
    WaitForSingleObject(child.hProcess, INFINITE);
    SetConsoleCtrlHandler(leave_to_the_program, FALSE);
    GetExitCodeProcess(child.hProcess, &status);
    CloseHandle(child.hThread);
    CloseHandle(child.hProcess);
    CloseHandle(job);
    result->status = (int)status;
    return 0;
}

const char *reason_for_no_plugin(void)
{
    return names_another_backend(getenv("GGML_BACKEND_PATH"))
               ? "GGML_BACKEND_PATH names another backend. Copy " PLUGIN_FILE
                 " beside llama.cpp's ggml-cpu-*.dll, as ggml-cpu-cpumoe.dll"
               : "it didn't use llama.cpp's shared libraries, or it changed GGML_BACKEND_PATH for "
                 "the program that did. Copy " PLUGIN_FILE
                 " beside that one's ggml-cpu-*.dll, as ggml-cpu-cpumoe.dll";
}

void end_by_signal(int number)
{
    (void)number;
}
