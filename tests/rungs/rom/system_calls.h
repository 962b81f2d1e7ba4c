/* Threads, signals and the system calls that a compute test needs. */
#pragma once

#include "memory.h"

static void next_thread(struct frame *f)
{
    int next = self;
    do
        next = (next + 1) % THREADS;
    while (!threads[next].live && next != self);
    if (!threads[next].live)
        finish(f->rdi);
    if (next == self)
        return;
    threads[self].frame = *f, save_fpu(FPU(self));
    self = next;
    *f = threads[self].frame, load_fpu(FPU(self)), wrmsr(MSR_FS, threads[self].fs);
}

static void raise_signal(struct frame *f, int sig, u64 address)
{
    struct action *a = &actions[sig];
    if (a->handler <= 1 || f->cs == 8) {
        say("run-on-cpu: signal "), say_number(sig, 10), say(" at rip 0x"), say_number(f->rip, 16);
        if (sig == SIGSEGV)
            say(", address 0x"), say_number(address, 16);
        say("\n"), finish(128 + sig);
    }
    u64 fp = (f->rsp - 128 - FPU_SIZE) & ~63ul;
    struct sigframe *s = (void *)(((fp - sizeof *s) & ~15ul) - 8);
    memset(s, 0, fp + FPU_SIZE - (u64)s), save_fpu((void *)fp), memcpy(s->regs, f, 15 * 8);
    s->restorer = a->restorer, s->fp = fp, s->info[0] = sig, s->info[2] = address;
    s->regs[15] = f->rsp, s->regs[16] = f->rip, s->regs[17] = f->flags;
    f->rsp = (u64)s, f->rip = a->handler, f->rdi = sig, f->rsi = (u64)s->info,
    f->rdx = (u64)&s->uc_flags;
    if (xcr0 & TILE_DATA)
        asm volatile("tilerelease");
    if (a->flags & 0x80000000)
        a->handler = 0; /* SA_RESETHAND */
}

static long arch_prctl(u64 code, u64 arg)
{
    switch (code) {
    case 0x1002: wrmsr(MSR_FS, threads[self].fs = arg); return 0;
    case 0x1003: *(u64 *)arg = threads[self].fs; return 0;
    case 0x1021: *(u64 *)arg = xcr0; return 0;
    case 0x1022: *(u64 *)arg = amx_granted ? xcr0 : xcr0 & ~TILE_DATA; return 0;
    case 0x1023:
        if (arg > 18)
            return -EINVAL;
        if (arg != 18 || !(xcr0 & TILE_DATA))
            return -EOPNOTSUPP;
        if (amx_mode == 'd')
            return -EPERM;
        amx_granted = 1;
        return 0;
    }
    return -EINVAL;
}

static long clone(struct frame *f)
{
    if (!(f->rdi & 0x10000))
        fail("the guest has no fork");
    for (int t = 0; t < THREADS; t++) {
        if (threads[t].live)
            continue;
        threads[t] = (struct thread){*f, f->r8, f->rdi & 0x200000 ? (u32 *)f->r10 : 0, 1};
        threads[t].frame.rax = 0, threads[t].frame.rsp = f->rsi;
        memset(FPU(t), 0, FPU_SIZE), save_fpu(FPU(t));
        memset(((struct fpu *)FPU(t))->tiles, 0,
               8 * sizeof(union tile)); /* like Linux: no tile data is inherited */
        if (f->rdi & 0x100000)
            *(u32 *)f->rdx = t + 1;
        return t + 1;
    }
    return -EAGAIN;
}

static long simple_syscall(struct frame *f)
{
    u64 a = f->rdi, b = f->rsi, c = f->rdx, d = f->r10, n = 0;
    switch (f->rax) {
    case 0: /* read */ return a ? -EBADF : 0;
    case 1: /* write */
        if (a != 1 && a != 2)
            return -EBADF;
        put(a, (char *)b, c);
        return c;
    case 20: /* writev */
        if (a != 1 && a != 2)
            return -EBADF;
        for (u64 *v = (u64 *)b; c--; v += 2)
            put(a, (char *)v[0], v[1]), n += v[1];
        return n;
    case 9: /* mmap */
        if (!(d & 0x20))
            return -EBADF;
        if (!b)
            return -EINVAL;
        if (b > 16 * RAM)
            return -ENOMEM;
        if (!(d & 0x10))
            a = next_map, next_map += PAGE_UP(b) + 4096;
        return change(MAP, a, b, c) ?: (long)a;
    case 10: /* mprotect */ return change(PROTECT, a, b, c);
    case 11: /* munmap */ return change(UNMAP, a, b, 0);
    case 28: /* madvise */ return c == 4 ? change(DISCARD, a, b, 0) : 0;
    case 12: /* brk */
        if (a < brk_start || a - brk_start > RAM)
            return brk_end;
        if (a > brk_end)
            change(MAP, PAGE_UP(brk_end), PAGE_UP(a) - PAGE_UP(brk_end), 3);
        else
            change(UNMAP, PAGE_UP(a), PAGE_UP(brk_end) - PAGE_UP(a), 0);
        return brk_end = a;
    case 13: /* rt_sigaction */
        if (a < 1 || a > 64)
            return -EINVAL;
        if (c)
            *(struct action *)c = actions[a];
        if (b)
            actions[a] = *(struct action *)b;
        return 0;
    case 14: /* rt_sigprocmask: nothing is ever blocked */
        if (c)
            *(u64 *)c = 0;
        return 0;
    case 35: /* nanosleep */ slept += nanoseconds(a); return 0;
    case 230: /* clock_nanosleep */
        n = b & 1 ? now() : 0;
        if (nanoseconds(c) > n)
            slept += nanoseconds(c) - n;
        return 0;
    case 202: /* futex: a wait only yields, which callers see as a spurious wake-up */
        if ((b & 127) != 0 && (b & 127) != 9)
            return 0;
        if (*(u32 *)a != (u32)c)
            return -EAGAIN;
        if (d)
            slept += 100000;
        return d && now() >= ((b & 127) == 9 ? nanoseconds(d) : 0) ? -ETIMEDOUT : 0;
    case 96: /* gettimeofday */
        n = now();
        if (a)
            ((u64 *)a)[0] = n / 1000000000, ((u64 *)a)[1] = n / 1000 % 1000000;
        return 0;
    case 201: /* time */
        n = now() / 1000000000;
        if (a)
            *(u64 *)a = n;
        return n;
    case 228: /* clock_gettime */
        n = now();
        ((u64 *)b)[0] = n / 1000000000, ((u64 *)b)[1] = n % 1000000000;
        return 0;
    case 39: /* getpid */ return 1;
    case 218: /* set_tid_address */ threads[self].clear_tid = (u32 *)a; return self + 1;
    case 186: /* gettid */ return self + 1;
    case 56: return clone(f);
    case 57:
    case 58:
    case 59: fail("the guest has no fork or exec");
    case 158: return arch_prctl(a, b);
    case 204: /* sched_getaffinity */ memset((void *)c, 0, b), *(u8 *)c = 1; return 8;
    case 302: /* prlimit64 */
        if (d)
            ((u64 *)d)[0] = ((u64 *)d)[1] = b == 3 ? 8 << 20 : -1ul;
        return 0;
    case 318: /* getrandom: repeatable, not random */
        while (n < b)
            ((u8 *)a)[n++] = now() * 0x9e3779b97f4a7c15 >> 56;
        return b;
    case 231: /* exit_group */ finish(a);
    case 16: /* ioctl */ return -ENOTTY;
    case 2:
    case 4:
    case 21:
    case 89:
    case 257:
    case 262:
    case 267: /* paths */ return -ENOENT;
    case 3:
    case 24:
    case 131:
    case 203:
    case 273: /* close, yield, sigaltstack, affinity, robust list */ return 0;
    }
    return -ENOSYS;
}

static void system_call(struct frame *f)
{
    u64 number = f->rax;
    if (number == 15) { /* rt_sigreturn */
        struct sigframe *s = (void *)(f->rsp - 8);
        memcpy(f, s->regs, 15 * 8), load_fpu((void *)s->fp);
        f->rsp = s->regs[15], f->rip = s->regs[16], f->flags = s->regs[17];
    } else if (number == 60) { /* exit */
        if (threads[self].clear_tid)
            *threads[self].clear_tid = 0;
        threads[self].live = 0;
        next_thread(f);
    } else if (number == 62 || number == 200 ||
               number == 234) { /* kill, tkill, tgkill: always the caller */
        u64 sig = number == 234 ? f->rdx : f->rsi;
        f->rax = sig > 64 ? -EINVAL : 0;
        if (sig && sig <= 64 && actions[sig].handler != 1)
            raise_signal(f, sig, 0);
    } else {
        f->rax = simple_syscall(f);
        if (number == 24 || number == 35 || number == 202 || number == 230)
            next_thread(f);
    }
}
