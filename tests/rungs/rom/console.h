/* Output, and the end of a run. */
#pragma once

#include "amx.h"

/* Stdout and stderr are the two printer ports; the exit status goes to port 0xe9. */
static void put(int fd, const char *s, u64 n)
{
    for (int port = fd == 1 ? 0x378 : 0x278; n--; s++)
        out(port, *s), out(port + 2, 9), out(port + 2, 8);
}
static void say(const char *s)
{
    while (*s)
        put(2, s++, 1);
}
static void say_number(u64 v, u32 base)
{
    if (v >= base)
        say_number(v / base, base);
    put(2, &"0123456789abcdef"[v % base], 1);
}
static _Noreturn void finish(u8 status)
{
    for (const char *s = "\nexit="; *s; s++)
        out(0xe9, *s);
    out(0xe9, '0' + status / 100), out(0xe9, '0' + status / 10 % 10), out(0xe9, '0' + status % 10),
        out(0xe9, '\n');
    for (const char *s = "Shutdown"; *s; s++)
        out(0x8900, *s);
    for (;;)
        asm volatile("hlt");
}
static _Noreturn void fail(const char *why)
{
    say("run-on-cpu: "), say(why), say("\n"), finish(125);
}
