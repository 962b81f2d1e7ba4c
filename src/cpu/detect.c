/* Reads the registers that features.c interprets. */
#include "cpu/features.h"

#include <stdio.h>
#include <string.h>

#if defined(__x86_64__)

#include <cpuid.h>

cpu_features cm_detect_features(void)
{
    x86_registers found = {0};
    uint32_t eax, ebx, ecx, edx;

    __cpuid_count(0, 0, found.highest_leaf, ebx, ecx, edx);
    __cpuid_count(1, 0, eax, ebx, found.leaf1_ecx, edx);
    __cpuid_count(7, 0, found.leaf7_eax, found.leaf7_ebx, found.leaf7_ecx, found.leaf7_edx);
    __cpuid_count(7, 1, found.leaf7_1_eax, ebx, ecx, edx);
    if (found.leaf1_ecx >> 27 & 1) { /* xgetbv exists only with OSXSAVE */
        __asm__ volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
        found.xcr0 = (uint64_t)edx << 32 | eax;
    }
    return cm_x86_features(&found);
}

void cm_detect_cpu_name(char name[CPU_NAME_BYTES])
{
    uint32_t brand[13] = {0};

    for (size_t i = 0; i < 3; i++)
        __get_cpuid(0x80000002 + (unsigned)i, &brand[4 * i], &brand[4 * i + 1], &brand[4 * i + 2],
                    &brand[4 * i + 3]);

    const char *text = (const char *)brand + strspn((const char *)brand, " ");
    size_t length = strlen(text);
    while (length && text[length - 1] == ' ')
        length--;
    snprintf(name, CPU_NAME_BYTES, "%.*s", length ? (int)length : 6, length ? text : "x86-64");
}

#else

#include <sys/auxv.h>

cpu_features cm_detect_features(void)
{
    return cm_arm_features(getauxval(AT_HWCAP), getauxval(AT_HWCAP2));
}

void cm_detect_cpu_name(char name[CPU_NAME_BYTES])
{
    snprintf(name, CPU_NAME_BYTES, "aarch64");
}

#endif
