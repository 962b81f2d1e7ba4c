/* From reset into long mode, and the entries for traps and system calls. */
        .section .reset, "ax"
        .code16
        ljmp $0xf000, $0
        .org 16

        .section .boot, "ax"
boot:   cli
        cld
        lgdtl %cs:(gdtr - boot)
        mov $0x11, %eax
        mov %eax, %cr0
        ljmpl $0x18, $1f
        .code32
1:      mov $0x10, %ax
        mov %ax, %ds
        mov %ax, %es
        mov %ax, %ss
        mov $0x1000, %edi               /* clear the page tables, bss and stack */
        mov $(0x9f000 / 4), %ecx
        xor %eax, %eax
        rep stosl
        movl $0x2007, 0x1000            /* the first 2 MiB, for ring 0 only */
        movl $0x3007, 0x2000
        movl $0x0083, 0x3000
        mov $0x1000, %eax
        mov %eax, %cr3
        mov $0x620, %eax                /* PAE, OSFXSR, OSXMMEXCPT */
        mov %eax, %cr4
        mov $0xc0000080, %ecx           /* EFER: long mode, syscall */
        rdmsr
        or $0x101, %eax
        wrmsr
        mov $0x80010033, %eax
        mov %eax, %cr0
        ljmp $0x08, $1f
        .code64
1:      mov $0x90000, %esp
        sub $176, %rsp
        mov %rsp, %rdi
        call start
        jmp resume
gdt:    .quad 0, 0x00af9b000000ffff, 0x00cf93000000ffff, 0x00cf9b000000ffff
gdtr:   .word 31
        .long gdt

        .globl vectors, syscall_entry
        .balign 16
vectors:
        .set n, 0
        .rept 48
        .balign 16
        .if !(n == 8 || (n >= 10 && n <= 14) || n == 17 || n == 21)
        push $0
        .endif
        push $n
        jmp enter
        .set n, n + 1
        .endr
syscall_entry:
        mov %rsp, user_rsp
        mov $0x90000, %esp
        push $0x1b
        pushq user_rsp
        push %r11
        push $0x23
        push %rcx
        push $0
        push $256
enter:  .irp r, rcx,rax,rdx,rbx,rbp,rsi,rdi,r15,r14,r13,r12,r11,r10,r9,r8
        push %\r
        .endr
        cld
        mov %rsp, %rdi
        call trap
resume: .irp r, r8,r9,r10,r11,r12,r13,r14,r15,rdi,rsi,rbp,rbx,rdx,rax,rcx
        pop %\r
        .endr
        add $16, %rsp
        iretq
        .lcomm user_rsp, 8
