/* A thread's floating-point state, and what Bochs gets wrong about AMX. */
#pragma once

#include "machine.h"

/* Bochs 3.0 and 3.1 get four things about AMX wrong, so the ROM does them itself:
 *   XSAVE swaps rows with bytes per row and keeps half of each tile   tile_config, save_fpu,
 * load_fpu the "tile data in use" bit of XGETBV is inverted                  tiles_in_use TDPBSSD,
 * TDPBSUD and TDPBUSD read signed bytes as unsigned        mark_signed_dots, signed_dot STTILECFG
 * is an illegal instruction                               store_tile_config */
struct tile_config {
    u8 palette, start_row, pad[14];
    unsigned short bytes[16];
    u8 rows[16];
};
union tile {
    u8 u[16][64];
    u32 sum[16][16];
};
struct fpu {
    u8 xsave[2752];
    struct tile_config config;
    union tile tiles[8];
};

static struct tile_config tile_config(void)
{
    static _Alignas(64) struct fpu area;
    struct tile_config c = {0};
    area.config = c;
    asm volatile("xsave64 %0" : "+m"(area) : "a"(1 << 17), "d"(0));
    c = area.config;
    for (int t = 0; t < 8; t++)
        c.bytes[t] = area.config.rows[t], c.rows[t] = area.config.bytes[t];
    return c;
}
static void move_tile(int store, int t, union tile *p)
{
#define TILE(n)                                                                            \
    case n:                                                                                \
        if (store)                                                                         \
            asm volatile("tilestored %%tmm" #n ", (%0,%1)" ::"r"(p), "r"(64l) : "memory"); \
        else                                                                               \
            asm volatile("tileloadd (%0,%1), %%tmm" #n ::"r"(p), "r"(64l) : "memory");     \
        break;
    switch (t) {
        TILE(0) TILE(1) TILE(2) TILE(3) TILE(4) TILE(5) TILE(6) TILE(7)
    }
}
static int usable(const struct tile_config *c, int t)
{
    return c->rows[t] && c->bytes[t] % 4 == 0;
}

static void save_fpu(struct fpu *p)
{
    if (xcr0)
        asm volatile("xsave64 (%0)" ::"r"(p), "a"(0xff), "d"(0) : "memory");
    else
        asm volatile("fxsave64 (%0)" ::"r"(p) : "memory");
    if (!(xcr0 & TILE_DATA))
        return;
    p->config = tile_config();
    for (int t = 0; t < 8 && p->config.start_row;
         t++) /* an interrupted load or store will start over */
        if (usable(&p->config, t) && p->config.rows[t] > p->config.start_row)
            move_tile(1, t, p->tiles), p->config.start_row = 0;
    for (int t = 0; t < 8 && amx_granted; t++)
        if (usable(&p->config, t))
            move_tile(1, t, &p->tiles[t]);
}
static void load_fpu(struct fpu *p)
{
    if (xcr0)
        asm volatile("xrstor64 (%0)" ::"r"(p), "a"(0xff), "d"(0) : "memory");
    else
        asm volatile("fxrstor64 (%0)" ::"r"(p) : "memory");
    if (!(xcr0 & TILE_DATA))
        return;
    asm volatile("ldtilecfg %0" ::"m"(p->config));
    for (int t = 0; t < 8 && amx_granted; t++)
        if (usable(&p->config, t))
            move_tile(0, t, &p->tiles[t]);
}

/* Without XFD, tile data used before permission can only be noticed afterwards. */
static int tiles_in_use(void)
{
    u32 low, high;
    asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(1));
    return !(low & TILE_DATA);
}

/* Setting VEX.L in the loaded code makes these three instructions trap, into signed_dot. */
static int is_signed_dot(const u8 *p, int vex_l)
{
    return p[0] == 0xc4 && p[1] == 0xe2 && (p[2] & 0xc4) == (0x40 | vex_l) && p[2] & 3 &&
           p[3] == 0x5e && p[4] >= 0xc0;
}
static void mark_signed_dots(u8 *p, u64 size)
{
    for (u8 *end = p + size; p + 5 <= end; p++)
        if (*p == 0xc4 && is_signed_dot(p, 0))
            p[2] |= 4;
}

/* Adds 128 to every byte if `shift` is 128, which makes signed bytes unsigned. Also gives the sum
 * of the bytes in each row, and in each column of words. */
static void make_unsigned(union tile *to, const union tile *from, u32 shift, int rows, int words,
                          u32 row_sums[16], u32 column_sums[16])
{
    for (int i = 0; i < 16; i++)
        row_sums[i] = column_sums[i] = 0;
    for (int m = 0; m < rows; m++) {
        for (int n = 0; n < words; n++) {
            const u32 word = to->sum[m][n] = from->sum[m][n] ^ shift * 0x01010101;
            const u32 four = ((word & 0x00ff00ff) + (word >> 8 & 0x00ff00ff)) * 0x10001 >> 16;
            row_sums[m] += four, column_sums[n] += four;
        }
    }
}

/* For each choice of its three registers, the bytes of a TDPBUUD and a return. */
extern const u8 unsigned_dots[8][8][8][6];
asm(".pushsection .text\n"
    "unsigned_dots: .set n, 0\n"
    ".rept 512\n"
    ".byte 0xc4, 0xe2, 0x78 - n % 8 * 8, 0x5e, 0xc0 + n / 8, 0xc3\n"
    ".set n, n + 1\n"
    ".endr\n"
    ".popsection");

/* Bochs gets TDPBUUD right, and runs it far faster than a loop here. So the operands are shifted to
 * be unsigned, and the sums corrected: a b = (a + s)(b + t) - t (a + s) - s (b + t) + s t. */
static int signed_dot(struct frame *f)
{
    static union tile a, b, sum, shifted;
    u32 a_rows[16], b_columns[16], unused[16];
    const u8 *p = (u8 *)f->rip;
    if (!is_signed_dot(p, 4) || !amx_granted)
        return 0;
    struct tile_config c = tile_config();
    int td = p[4] >> 3 & 7, ta = p[4] & 7, tb = ~p[2] >> 3 & 7;
    int sign_a = p[2] & 2 ? 0x80 : 0, sign_b = p[2] & 1 ? 0x80 : 0;
    if (td == ta || td == tb || ta == tb || !usable(&c, td) || !usable(&c, ta) || !usable(&c, tb) ||
        c.rows[td] != c.rows[ta] || c.bytes[td] != c.bytes[tb] || c.bytes[ta] != 4 * c.rows[tb])
        return 0;
    move_tile(1, td, &sum), move_tile(1, ta, &a), move_tile(1, tb, &b);
    make_unsigned(&shifted, &a, sign_a, c.rows[ta], c.bytes[ta] / 4, a_rows, unused);
    move_tile(0, ta, &shifted);
    make_unsigned(&shifted, &b, sign_b, c.rows[tb], c.bytes[tb] / 4, unused, b_columns);
    move_tile(0, tb, &shifted);
    for (int m = 0; m < c.rows[td]; m++)
        for (int n = 0; n < c.bytes[td] / 4; n++)
            sum.sum[m][n] +=
                c.bytes[ta] * sign_a * sign_b - sign_b * a_rows[m] - sign_a * b_columns[n];
    move_tile(0, td, &sum);
    ((void (*)(void))unsigned_dots[td][ta][tb])();
    move_tile(0, ta, &a), move_tile(0, tb, &b);
    f->rip += 5;
    return 1;
}

static int store_tile_config(struct frame *f)
{
    const u8 *p = (u8 *)f->rip;
    u64 reg[] = {f->rax, f->rcx, f->rdx, f->rbx, f->rsp, f->rbp, f->rsi, f->rdi,
                 f->r8,  f->r9,  f->r10, f->r11, f->r12, f->r13, f->r14, f->r15};
    u64 a = *p == 0x64 ? (p++, threads[self].fs) : 0;
    if (p[0] != 0xc4 || (p[1] & 31) != 2 || p[2] != 0x79 || p[3] != 0x49 || p[4] >= 0xc0 ||
        p[4] & 0x38)
        return 0;
    int x = p[1] & 0x40 ? 0 : 8, b = p[1] & 0x20 ? 0 : 8, mod = p[4] >> 6, base = p[4] & 7,
        has_sib = base == 4;
    p += 5;
    if (has_sib) {
        int index = (*p >> 3 & 7) + x;
        if (index != 4)
            a += reg[index] << (*p >> 6);
        base = *p++ & 7;
    }
    if (mod == 0 && base == 5)
        a += has_sib ? 0 : (u64)p + 4, mod = 2;
    else
        a += reg[base + b];
    if (mod == 1)
        a += (signed char)*p++;
    if (mod == 2)
        a += *(int *)p, p += 4;
    *(struct tile_config *)a = tile_config();
    f->rip = (u64)p;
    return 1;
}
