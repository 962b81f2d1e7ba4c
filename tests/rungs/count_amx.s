# Assembled in front of the AMX units for count_amx.c. Each AMX instruction becomes one
# instruction that counts it.
.macro count name, counter
    .macro \name operands:vararg
        incq \counter(%rip)
    .endm
.endm

count tileloadd, tile_loads
count tilestored, tile_stores
count tdpbssd, tile_multiplies
count tdpbsud, tile_multiplies
count tdpbf16ps, tile_multiplies
