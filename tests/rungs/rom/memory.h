/* Page tables. */
#pragma once

#include "console.h"

static u64 new_frame(void)
{
    u64 a = free_frames;
    if (a)
        free_frames = *(u64 *)PHYS(a);
    else if (next_frame < RAM)
        a = next_frame, next_frame += 4096;
    else
        fail("the guest is out of memory");
    memset(PHYS(a), 0, 4096);
    return a;
}
static int is_user(u64 a, u64 size)
{
    return a >= 0x200000 && a <= STACK_TOP && size <= STACK_TOP - a;
}
static u64 *pte(u64 a)
{
    u64 *table = PHYS(0x1000);
    for (int shift = 39; shift > 12; shift -= 9) {
        u64 *e = &table[a >> shift & 511];
        if (!*e)
            *e = new_frame() | PRESENT | WRITABLE | USER;
        table = PHYS(*e & ADDRESS);
    }
    return &table[a >> 12 & 511];
}
enum change { MAP, PROTECT, UNMAP, DISCARD };
static long change(enum change how, u64 a, u64 size, int prot)
{
    if (a & 4095 || !is_user(a, size))
        return -EINVAL;
    u64 bits = MAPPED | USER | (prot & 7 ? READABLE : 0) | (prot & 2 ? WRITABLE : 0), *e = 0;
    long result = 0;
    for (u64 end = a + size; a < end; a += 4096) {
        e = e && a & 0x1ff000 ? e + 1 : pte(a);
        u64 frame = *e & ADDRESS;
        if (how == PROTECT) {
            if (!*e) {
                result = -ENOMEM;
                break;
            }
            *e = frame | bits | (frame && bits & READABLE ? PRESENT : 0);
            continue;
        }
        if (frame)
            *(u64 *)PHYS(frame) = free_frames, free_frames = frame;
        *e = how == MAP ? bits : how == UNMAP ? 0 : *e & ~(ADDRESS | PRESENT);
    }
    flush_tlb();
    return result;
}
