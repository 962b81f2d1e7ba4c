#include "bindings/ggml/loader.h"

#include "base/exec_notes.h"
#include "bindings/ggml/wrap.h"

#include <stdlib.h>
#include <windows.h>

#include <psapi.h>

static HMODULE plugin;

bool find_own_path(char *path, size_t size)
{
    wchar_t wide[4096];
    const DWORD length = GetModuleFileNameW(plugin, wide, COUNT_OF(wide));

    return length && length < COUNT_OF(wide) &&
           WideCharToMultiByte(CP_UTF8, 0, wide, -1, path, (int)size, NULL, NULL);
}

/* Windows binds a name such as ggml-base.dll to one library in a process, whoever calls. */
any_function find_host_function(const void *caller, const char *name)
{
    HMODULE libraries[1024];
    DWORD bytes = 0;
    FARPROC function = NULL;

    (void)caller;
    K32EnumProcessModules(GetCurrentProcess(), libraries, sizeof libraries, &bytes);
    for (size_t i = 0; i < bytes / sizeof(HMODULE) && i < COUNT_OF(libraries) && !function; i++)
        function = GetProcAddress(libraries[i], name);
    return (any_function)function;
}

/* A host that loads its CPU backend later has no device yet. It will load the plug-in again at that
 * time, through $GGML_BACKEND_PATH. */
static void CALLBACK wrap_before_main(ULONG_PTR unused)
{
    (void)unused;
    if (find_device(NULL, DEVICE_CPU))
        wrap_host(NULL);
}

BOOL WINAPI DllMain(HINSTANCE self, DWORD reason, void *unused);

/* The host keeps pointers to our functions, so the library is pinned in memory. `cpumoe exec` has
 * it loaded just before the program's main. Windows allows little to be done inside DllMain, so the
 * wrapping is queued to follow it. */
BOOL WINAPI DllMain(HINSTANCE self, DWORD reason, void *unused)
{
    (void)unused;
    if (reason != DLL_PROCESS_ATTACH)
        return TRUE;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                       (const wchar_t *)self, &plugin);
    if (getenv(EXEC_NOTES))
        QueueUserAPC(wrap_before_main, GetCurrentThread(), 0);
    return TRUE;
}
