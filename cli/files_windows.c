/* files.h, for Windows. */
#include "cli/files.h"

#include "cli/platform.h"
#include "cli/tool.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <string.h>
#include <windows.h>

/* The regular file that is being replaced, and its successor. Both are empty for other outputs. */
static char target[LONGEST_TOOL_PATH], temporary[LONGEST_TOOL_PATH + 64];

static FILE *in_binary(FILE *stream)
{
    _setmode(fileno(stream), _O_BINARY);
    return stream;
}

FILE *open_input(const char *path)
{
    FILE *file = strcmp(path, "-") == 0 ? in_binary(stdin) : fopen(path, "rb");

    if (!file)
        fail("%s: %s", path, strerror(errno));
    return file;
}

static HANDLE open_existing(const char *path, DWORD access)
{
    return CreateFileA(path, access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL,
                       OPEN_EXISTING, 0, NULL);
}

static bool look_up(const char *path, BY_HANDLE_FILE_INFORMATION *facts)
{
    HANDLE file = open_existing(path, 0);
    const bool found = GetFileInformationByHandle(file, facts);

    CloseHandle(file);
    return found;
}

/* The model needs no check, as Windows doesn't let a mapped file be replaced. */
void check_output(const char *path, const char *const *inputs)
{
    BY_HANDLE_FILE_INFORMATION output, input;

    for (; *inputs; inputs++)
        if (look_up(path, &output) && look_up(*inputs, &input) &&
            input.dwVolumeSerialNumber == output.dwVolumeSerialNumber &&
            input.nFileIndexHigh == output.nFileIndexHigh &&
            input.nFileIndexLow == output.nFileIndexLow)
            fail("the output %s is also the input %s; name another", path, *inputs);
}

/* Windows removes a file with this mark when its process ends, in whatever way. */
static bool mark_for_removal(FILE *file, bool marked)
{
    FILE_DISPOSITION_INFO mark = {marked};
    return SetFileInformationByHandle((HANDLE)_get_osfhandle(fileno(file)), FileDispositionInfo,
                                      &mark, sizeof mark);
}

static FILE *stream_on(HANDLE handle, const char *path)
{
    if (handle == INVALID_HANDLE_VALUE)
        fail("can't write %s: Windows error %lu", path, GetLastError());
    return _fdopen(_open_osfhandle((intptr_t)handle, _O_BINARY), "wb");
}

FILE *begin_output(const char *path)
{
    if (strcmp(path, "-") == 0)
        return in_binary(stdout);

    HANDLE old = open_existing(path, GENERIC_WRITE);
    if (old == INVALID_HANDLE_VALUE && GetLastError() == ERROR_FILE_NOT_FOUND) {
        snprintf(target, sizeof target, "%s", path);
    } else if (GetFileType(old) == FILE_TYPE_DISK) {
        /* A symbolic link stays, and the file that it names is replaced. */
        GetFinalPathNameByHandleA(old, target, sizeof target, 0);
        CloseHandle(old);
    } else {
        return stream_on(old, path);
    }
    snprintf(temporary, sizeof temporary, "%s.%lu.part", target, GetCurrentProcessId());

    FILE *file = stream_on(
        CreateFileA(temporary, GENERIC_WRITE | DELETE, 0, NULL, CREATE_NEW, 0, NULL), path);
    mark_for_removal(file, true);
    return file;
}

void end_output(FILE *file, const char *path)
{
    if (fflush(file) != 0 || ferror(file) ||
        (temporary[0] && (_commit(fileno(file)) != 0 || !mark_for_removal(file, false))) ||
        (file != stdout && fclose(file) != 0))
        fail("can't write %s: %s", path, strerror(errno));
    if (temporary[0] && !MoveFileExA(temporary, target, MOVEFILE_REPLACE_EXISTING)) {
        remove(temporary);
        fail("can't replace %s: it is in use, perhaps as one of the model's files", path);
    }
    temporary[0] = '\0';
}
