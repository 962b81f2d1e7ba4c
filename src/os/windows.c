/* What os/system.h and os/topology.h need of Windows. */
#include "os/system.h"

#include "base/error.h"
#include "os/topology.h"

#include <errno.h>
#include <string.h>
#include <windows.h>

#include <psapi.h>

/* In characters: room for any path that a model may have. */
enum { WIDE_PATH = 6144 };

/* Paths are UTF-8. One that isn't, or is too long, becomes empty, which no call accepts. */
static wchar_t *widen_path(const char *path, const wchar_t *ending, wchar_t wide[WIDE_PATH])
{
    const int length =
        MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, wide, WIDE_PATH - 8);

    if (length)
        wcscpy(wide + length - 1, ending);
    else
        wide[0] = 0;
    return wide;
}

static cpumoe_status last_failure(const char *path, cpumoe_error *error)
{
    const DWORD code = GetLastError();
    wchar_t wide[128] = L"";
    char reason[3 * COUNT_OF(wide)] = "";

    FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS |
                       FORMAT_MESSAGE_MAX_WIDTH_MASK,
                   NULL, code, 0, wide, COUNT_OF(wide), NULL);
    WideCharToMultiByte(CP_UTF8, 0, wide, -1, reason, sizeof reason, NULL, NULL);
    return FAIL(error, CPUMOE_SYSTEM_ERROR, "%s: %s(error %lu)", path, reason, code);
}

/* The view outlives the handle of its section. */
static void *map_section(HANDLE file, size_t size, bool writable)
{
    HANDLE section = CreateFileMappingW(file, NULL, writable ? PAGE_READWRITE : PAGE_READONLY,
                                        (DWORD)(size >> 32), (DWORD)size, NULL);
    void *view =
        section ? MapViewOfFile(section, writable ? FILE_MAP_WRITE : FILE_MAP_READ, 0, 0, 0) : NULL;

    if (section)
        CloseHandle(section);
    return view;
}

cpumoe_status cm_map_file(const char *path, mapping *file, cpumoe_error *error)
{
    wchar_t wide[WIDE_PATH];
    HANDLE handle =
        CreateFileW(widen_path(path, L"", wide), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE,
                    NULL, OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, NULL);
    cpumoe_status status = CPUMOE_OK;
    LARGE_INTEGER size;

    *file = (mapping){0};
    if (handle == INVALID_HANDLE_VALUE)
        return last_failure(path, error);
    if (GetFileType(handle) != FILE_TYPE_DISK || !GetFileSizeEx(handle, &size)) {
        status = FAIL(error, CPUMOE_SYSTEM_ERROR, "%s: not a regular file", path);
    } else if (size.QuadPart) {
        file->data = map_section(handle, 0, false);
        file->size = file->data ? (size_t)size.QuadPart : 0;
        status = file->data ? CPUMOE_OK : last_failure(path, error);
    }
    CloseHandle(handle);
    return status;
}

void cm_unmap(mapping *file)
{
    if (file->data)
        UnmapViewOfFile(file->data);
    *file = (mapping){0};
}

file_kind cm_kind_of_file(const char *path)
{
    wchar_t wide[WIDE_PATH];
    const DWORD attributes = GetFileAttributesW(widen_path(path, L"", wide));

    if (attributes == INVALID_FILE_ATTRIBUTES)
        return GetLastError() == ERROR_FILE_NOT_FOUND ? NO_FILE : OTHER_FILE;
    return attributes & FILE_ATTRIBUTE_DIRECTORY ? FOLDER : OTHER_FILE;
}

cpumoe_status cm_list_folder(const char *path, file_visitor visit, void *user, cpumoe_error *error)
{
    wchar_t wide[WIDE_PATH];
    WIN32_FIND_DATAW entry;
    HANDLE search = FindFirstFileW(widen_path(path, L"\\*", wide), &entry);
    cpumoe_status status;

    if (search == INVALID_HANDLE_VALUE)
        return last_failure(path, error);
    do {
        char name[3 * MAX_PATH] = "";

        WideCharToMultiByte(CP_UTF8, 0, entry.cFileName, -1, name, sizeof name, NULL, NULL);
        status = visit(user, name, error);
    } while (status == CPUMOE_OK && FindNextFileW(search, &entry));
    FindClose(search);
    return status;
}

/* Large pages need a privilege that processes lack by default, so these are ordinary ones. */
uint8_t *cm_map_huge_pages(size_t size, mapping *memory)
{
    uint8_t *data = map_section(INVALID_HANDLE_VALUE, size, true);

    *memory = (mapping){data, size};
    return data;
}

size_t cm_physical_memory(void)
{
    MEMORYSTATUSEX memory = {.dwLength = sizeof memory};
    return GlobalMemoryStatusEx(&memory) ? memory.ullTotalPhys : SIZE_MAX;
}

size_t cm_memory_limit(void)
{
    return cm_physical_memory();
}

page_probe cm_open_page_probe(void)
{
    return 0;
}

bool cm_is_mapped(page_probe probe, const void *address)
{
    PSAPI_WORKING_SET_EX_INFORMATION page = {.VirtualAddress = (void *)address};

    (void)probe;
    return K32QueryWorkingSetEx(GetCurrentProcess(), &page, sizeof page) &&
           page.VirtualAttributes.Valid;
}

void cm_close_page_probe(page_probe probe)
{
    (void)probe;
}

void cm_read_ahead(const void *address, size_t size)
{
    PrefetchVirtualMemory(GetCurrentProcess(), 1,
                          &(WIN32_MEMORY_RANGE_ENTRY){(void *)address, size}, 0);
}

int cm_move_to_node(const void *address, size_t size, int node)
{
    (void)address, (void)size, (void)node;
    return ENOSYS;
}

/* There is nothing to ask for: Windows enables AMX's registers at their first use. */
int cm_request_amx(void)
{
    return 0;
}

/* All words share these: a thread that is woken for another's word goes back to sleep. */
static SRWLOCK sleepers_lock = SRWLOCK_INIT;
static CONDITION_VARIABLE word_changed = CONDITION_VARIABLE_INIT;

void cm_sleep_while(atomic_uint *word, unsigned value)
{
    AcquireSRWLockShared(&sleepers_lock);
    if (*word == value)
        SleepConditionVariableSRW(&word_changed, &sleepers_lock, INFINITE,
                                  CONDITION_VARIABLE_LOCKMODE_SHARED);
    ReleaseSRWLockShared(&sleepers_lock);
}

void cm_wake_all(atomic_uint *word)
{
    (void)word;
    /* Any thread that saw the old value is asleep by the time that we get the lock. */
    AcquireSRWLockExclusive(&sleepers_lock);
    ReleaseSRWLockExclusive(&sleepers_lock);
    WakeAllConditionVariable(&word_changed);
}

unsigned cm_fork_count(void)
{
    return 0;
}

/* Sees only the process's own processor group, which has at most 64 CPUs, and reports no NUMA
 * nodes. */
void cm_detect_topology(topology *machine)
{
    SYSTEM_LOGICAL_PROCESSOR_INFORMATION entries[512];
    DWORD bytes = sizeof entries;
    DWORD_PTR allowed = 1, all;

    GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
    *machine = (topology){.cpus = (size_t)__builtin_popcountll(allowed ? allowed : ~0ULL)};
    if (!GetLogicalProcessorInformation(entries, &bytes))
        bytes = 0;
    for (size_t i = 0; i < bytes / sizeof entries[0]; i++) {
        if (allowed && !(entries[i].ProcessorMask & allowed))
            continue;
        machine->cores += entries[i].Relationship == RelationProcessorCore;
        if (entries[i].Relationship == RelationCache && entries[i].Cache.Level == 3)
            machine->cache_bytes += entries[i].Cache.Size;
    }
    machine->cores = machine->cores ? machine->cores : machine->cpus;
}

void cm_confine_thread(const cpu_mask *cpus)
{
    SetThreadAffinityMask(GetCurrentThread(), cpus->bits[0]);
}

int cm_current_cpu(void)
{
    return (int)GetCurrentProcessorNumber();
}

void cm_leave_cpu(int cpu)
{
    (void)cpu;
    SwitchToThread();
}
