SECTIONS {
    .bss 0x10000 (NOLOAD) : { *(.bss*) *(COMMON) }
    .text 0xf0000 : { *(.boot) *(.text*) *(.rodata*) }
    .reset 0xffff0 : { *(.reset) }
    .data : { *(.data*) }
    /DISCARD/ : { *(.note*) *(.comment) *(.eh_frame) }
}
ASSERT(SIZEOF(.data) == 0, "a ROM has no initialised variables")
