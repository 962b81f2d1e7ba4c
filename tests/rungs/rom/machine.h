/* The state of the guest, and its instructions and ports. */
#pragma once

#include <elf.h>
typedef unsigned char u8;
typedef unsigned u32;
typedef unsigned long u64;

/* The first fifteen registers are in the order of Linux's mcontext_t. */
struct frame {
    u64 r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, vector, error, rip,
        cs, flags, rsp, ss;
};
struct action {
    u64 handler, flags, restorer, mask;
};
struct thread {
    struct frame frame;
    u64 fs;
    u32 *clear_tid;
    int live;
};
struct sigframe {
    u64 restorer, uc_flags, uc_link, uc_stack[3], regs[23], fp, pad[24], info[16];
};

enum {
    EPERM = 1,
    ENOENT = 2,
    EBADF = 9,
    EAGAIN = 11,
    ENOMEM = 12,
    EINVAL = 22,
    ENOTTY = 25,
    ENOSYS = 38,
    EOPNOTSUPP = 95,
    ETIMEDOUT = 110
};
enum { SIGILL = 4, SIGTRAP = 5, SIGBUS = 7, SIGFPE = 8, SIGKILL = 9, SIGSEGV = 11 };
/* Page table bits. A MAPPED page gets its frame on first use, if READABLE. */
enum { PRESENT = 1, WRITABLE = 2, USER = 4, MAPPED = 0x200, READABLE = 0x400 };
enum { THREADS = 128, FPU_SIZE = 0x3000, TRAP_FLAG = 0x100, NS_PER_TICK = 10 };
#define ADDRESS 0xffffffffff000ul
#define PHYS(a) ((void *)(0xffff800000000000ul + (a)))
#define RAM (2ul << 30)
#define FPU(t) PHYS(0x200000 + (u64)(t)*FPU_SIZE)
#define DISK 0x400000ul
#define STACK_TOP 0x7ffffffff000ul
#define TILE_DATA (1ul << 18)
#define MSR_FS 0xc0000100
#define PAGE_UP(a) (((a) + 4095) & ~4095ul)

static struct thread threads[THREADS];
static struct action actions[65];
static u64 gdt[7], idt[48][2], xcr0, next_frame, free_frames, brk_start, brk_end, next_map, slept;
static u32 tss[26];
static int self, amx_mode, amx_granted, has_amx_int8;
extern char vectors[], syscall_entry[];

void *memcpy(void *d, const void *s, u64 n)
{
    void *p = d;
    asm volatile("rep movsb" : "+D"(p), "+S"(s), "+c"(n)::"memory");
    return d;
}
void *memset(void *d, int c, u64 n)
{
    void *p = d;
    asm volatile("rep stosb" : "+D"(p), "+c"(n) : "a"(c) : "memory");
    return d;
}
static void out(unsigned short port, u8 v)
{
    asm volatile("outb %0, %1" ::"a"(v), "d"(port));
}
static u8 in(unsigned short port)
{
    u8 v;
    asm volatile("inb %1, %0" : "=a"(v) : "d"(port));
    return v;
}
static void wrmsr(u32 r, u64 v)
{
    asm volatile("wrmsr" ::"c"(r), "a"((u32)v), "d"(v >> 32));
}
static void cpuid(u32 leaf, u32 r[4])
{
    asm volatile("cpuid" : "=a"(r[0]), "=b"(r[1]), "=c"(r[2]), "=d"(r[3]) : "a"(leaf), "c"(0));
}
static void flush_tlb(void)
{
    asm volatile("mov %0, %%cr3" ::"r"(0x1000ul) : "memory");
}
static u64 now(void)
{
    return __builtin_ia32_rdtsc() * NS_PER_TICK + slept;
}
static u64 nanoseconds(u64 timespec)
{
    return ((u64 *)timespec)[0] * 1000000000 + ((u64 *)timespec)[1];
}
