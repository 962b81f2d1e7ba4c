/* A ROM that loads one static Linux program, runs it in ring 3 and serves its traps. */
#include "system_calls.h"

void trap(struct frame *f)
{
    if (xcr0 & TILE_DATA && !amx_granted && tiles_in_use())
        say("run-on-cpu: AMX tile data used without arch_prctl permission\n"), finish(128 + SIGILL);
    u64 address, *e;
    switch (f->vector) {
    case 256: system_call(f); break;
    case 32: out(0x20, 0x20), next_thread(f); break;
    case 39: break; /* spurious interrupt */
    case 1:
        if (amx_granted)
            f->flags &= ~TRAP_FLAG;
        break;
    case 14:
        asm volatile("mov %%cr2, %0" : "=r"(address));
        if (is_user(address, 1) && (*(e = pte(address)) & (READABLE | PRESENT)) == READABLE)
            *e |= new_frame() | PRESENT;
        else
            raise_signal(f, SIGSEGV, address);
        break;
    case 6:
        if (!(xcr0 & TILE_DATA && ((has_amx_int8 && signed_dot(f)) || store_tile_config(f))))
            raise_signal(f, SIGILL, f->rip);
        break;
    case 3: raise_signal(f, SIGTRAP, f->rip); break;
    case 0:
    case 16:
    case 19: raise_signal(f, SIGFPE, f->rip); break;
    case 12:
    case 17: raise_signal(f, SIGBUS, 0); break;
    default: raise_signal(f, SIGSEGV, 0);
    }
}

static void set_up_cpu(void)
{
    u64 *pml4 = (u64 *)0x1000, *pdpt = (u64 *)0x4000, *pd = (u64 *)0x5000;
    asm("" : "+r"(pml4), "+r"(pdpt), "+r"(pd));
    pml4[256] = 0x4003, pdpt[0] = 0x5003, pdpt[1] = 0x6003;
    for (u64 i = 0; i < RAM >> 21; i++)
        pd[i] = i << 21 | 0x83;
    flush_tlb();

    gdt[1] = 0x00af9b000000ffff, gdt[2] = 0x00cf93000000ffff, gdt[3] = 0x00cff3000000ffff,
    gdt[4] = 0x00affb000000ffff;
    gdt[5] = 0x890000000067 | (u64)tss << 16;
    tss[1] = 0x90000, tss[9] = 0x98000, tss[25] = sizeof tss << 16;
    for (u64 i = 0; i < 48; i++) {
        u64 a = (u64)vectors + 16 * i;
        idt[i][0] = (a & 0xffff) | 8 << 16 | (i == 3 ? 0xeeul : 0x8eul) << 40 | a >> 16 << 48;
    }
    idt[1][0] |=
        1ul << 32; /* a single step can land just after SYSCALL, so it has a stack of its own */
    struct __attribute__((packed)) {
        unsigned short limit;
        void *base;
    } g = {sizeof gdt - 1, gdt}, i = {sizeof idt - 1, idt};
    asm volatile("lgdt %0; lidt %1; ltr %w2; fninit" ::"m"(g), "m"(i), "r"(0x28) : "memory");
    wrmsr(0xc0000081, 8ul << 32), wrmsr(0xc0000082, (u64)syscall_entry), wrmsr(0xc0000084, 0x47700);

    u32 r[4];
    cpuid(1, r);
    if (r[2] >> 26 & 1) {
        cpuid(13, r);
        xcr0 = r[0] & 0x600e7; /* x87, SSE, AVX, AVX-512, AMX */
        asm volatile("mov %0, %%cr4; xsetbv" ::"r"(0x40620ul), "a"(xcr0), "d"(0), "c"(0));
        cpuid(7, r);
        has_amx_int8 = xcr0 & TILE_DATA && r[3] >> 25 & 1;
    }
    /* The interrupt controller, with only the timer unmasked; the timer, at 1 kHz; the printers. */
    out(0x20, 0x11), out(0x21, 32), out(0x21, 4), out(0x21, 1), out(0x21, 0xfe);
    out(0x43, 0x34), out(0x40, 1193 & 255), out(0x40, 1193 >> 8);
    out(0x37a, 8), out(0x27a, 8);
}

static void read_sectors(u64 sector, u64 count)
{
    for (u64 i = 0; i < count; i++, sector++) {
        if (i % 128 == 0) {
            out(0x1f6, 0xe0 | sector >> 24), out(0x1f2, count - i < 128 ? count - i : 128);
            out(0x1f3, sector), out(0x1f4, sector >> 8), out(0x1f5, sector >> 16), out(0x1f7, 0x20);
        }
        while ((in(0x1f7) & 0x88) != 8)
            if (in(0x1f7) & 1)
                fail("disk error");
        void *p = PHYS(DISK + sector * 512);
        u64 words = 256;
        asm volatile("rep insw" : "+D"(p), "+c"(words) : "d"(0x1f0) : "memory");
    }
}

static u64 number(char **text)
{
    u64 v = 0;
    while (**text)
        v = v * 10 + *(*text)++ - '0';
    ++*text;
    return v;
}

/* The disk: NUL-ended strings (disk size, program offset, argc, envc, AMX mode, argv, envp), then
 * the program. */
void start(struct frame *f)
{
    set_up_cpu();
    read_sectors(0, 1);
    char *text = PHYS(DISK);
    u64 size = number(&text), offset = number(&text), argc = number(&text), envc = number(&text);
    amx_mode = *text, text += 2;
    read_sectors(1, (size - 1) / 512);
    next_frame = PAGE_UP(DISK + size), next_map = 0x7f0000000000;

    char *file = PHYS(DISK + offset);
    Elf64_Ehdr *h = (void *)file;
    if (*(u32 *)h != 0x464c457f || h->e_machine != EM_X86_64 ||
        h->e_ident[EI_CLASS] != ELFCLASS64 || (h->e_type != ET_EXEC && h->e_type != ET_DYN) ||
        h->e_phoff + h->e_phnum * sizeof(Elf64_Phdr) > size - offset)
        fail("not an x86-64 ELF executable");
    Elf64_Phdr *first = (void *)(file + h->e_phoff), *last = first + h->e_phnum, *p;
    u64 base = h->e_type == ET_DYN ? 0x555555400000 : 0, headers = 0;
    for (int step = 0; step < 3; step++) /* map, then copy, then protect */
        for (p = first; p < last; p++) {
            if (p->p_type == PT_INTERP)
                fail("the program is not static (link it with -static)");
            if (p->p_type != PT_LOAD)
                continue;
            u64 a = base + p->p_vaddr, page = a & ~4095ul, end = PAGE_UP(a + p->p_memsz);
            if (p->p_offset + p->p_filesz > size - offset)
                fail("the program is truncated");
            if (step == 0 && change(MAP, page, end - page, 3))
                fail("bad load address");
            if (step == 1)
                memcpy((void *)a, file + p->p_offset, p->p_filesz);
            if (step == 1 && has_amx_int8 && p->p_flags & PF_X)
                mark_signed_dots((u8 *)a, p->p_filesz);
            if (step == 2)
                change(PROTECT, page, end - page, p->p_flags & PF_W ? 3 : 1);
            if (!headers)
                headers = a - p->p_offset + h->e_phoff;
            if (end > brk_start)
                brk_start = brk_end = end;
        }

    change(MAP, STACK_TOP - (8 << 20), 8 << 20, 3);
    char *s = memcpy((char *)STACK_TOP - offset, text, file - text);
    u64 aux[] = {AT_PHDR, headers,  AT_PHENT,          sizeof *p, AT_PHNUM, h->e_phnum, AT_PAGESZ,
                 4096,    AT_ENTRY, base + h->e_entry, AT_RANDOM, (u64)s,   AT_CLKTCK,  100,
                 AT_NULL, 0};
    u64 *v = (u64 *)(((u64)s - sizeof aux - 8 * (argc + envc + 3)) & ~15ul);
    *f = (struct frame){
        .rip = base + h->e_entry, .cs = 0x23, .ss = 0x1b, .rsp = (u64)v, .flags = 0x202};
    if (amx_mode == 's' && xcr0 & TILE_DATA)
        f->flags |= TRAP_FLAG;
    *v++ = argc;
    for (u64 i = 0; i < argc + envc; i++) {
        v[i + (i >= argc)] = (u64)s;
        while (*s++) {
        }
    }
    memcpy(v + argc + envc + 2, aux, sizeof aux);
    threads[0].live = 1;
}
