# Each rung's compiler flags and units. A unit is one file of src/kernel/units, compiled once for
# each rung that lists it. No other code gets these flags.
#
# With CPUMOE_NATIVE, a rung is built only if the compiler defines its WHEN macro for this CPU, and
# not its UNLESS macro, which announces a rung that replaces every one of its units.

if(CPUMOE_NATIVE)
  execute_process(COMMAND ${CMAKE_C_COMPILER} -march=native -dM -E -x c -
    INPUT_FILE /dev/null OUTPUT_VARIABLE native_macros
    COMMAND_ERROR_IS_FATAL ANY)
endif()

set(better_dot small large grid planar probes)
set(everything ${better_dot} floats rows quantize)

# Units include every decoder, so a new format needs no line here.
file(GLOB decoders CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src src/kernel/decode/*.h)
list(TRANSFORM decoders REPLACE "(.+)" "#include \"\\1\"\n")
string(CONCAT decoders ${decoders})
file(CONFIGURE OUTPUT generated/decoders.h CONTENT "${decoders}")

# The quantized products are most of the build. They are long stretches of vector code with nothing
# left to simplify, so the passes that these flags drop or cut short find little there. With gcc 12
# on a Zen 4, those passes gain about 1% in speed. Scheduling and register allocation do pay.
if(CMAKE_C_COMPILER_ID STREQUAL GNU)
  set(quicker_compile code-hoisting crossjumping cse-follow-jumps dse gcse ipa-cp ipa-icf
    ipa-modref ipa-pure-const ipa-sra ipa-vrp rerun-cse-after-loop store-merging thread-jumps
    tree-bit-ccp tree-dominator-opts tree-pre tree-pta tree-reassoc tree-sink tree-slsr
    tree-tail-merge tree-vectorize tree-vrp)
  list(TRANSFORM quicker_compile PREPEND -fno-)
  list(APPEND quicker_compile --param=max-combine-insns=2
    --param=sccvn-max-alias-queries-per-access=60 --param=ggc-min-heapsize=524288)
  set(long_units small large grid planar mxfp4 amx_quantized i8mm_quantized)
  list(TRANSFORM long_units REPLACE "(.+)" "src/kernel/units/\\1.c")
  set_source_files_properties(${long_units} PROPERTIES COMPILE_OPTIONS "${quicker_compile}")
endif()

function(add_rung name)
  cmake_parse_arguments(PARSE_ARGV 1 rung "" "HEADER;WHEN;UNLESS" "FLAGS;UNITS")
  if(CPUMOE_NATIVE AND rung_WHEN AND
      (NOT native_macros MATCHES " ${rung_WHEN} " OR native_macros MATCHES " ${rung_UNLESS} "))
    return()
  endif()
  list(TRANSFORM rung_UNITS REPLACE "(.+)" "UNIT(\\1, ${name})\n" OUTPUT_VARIABLE lines)
  string(CONCAT built_units "${built_units}" ${lines})
  set(built_units "${built_units}" PARENT_SCOPE)

  list(TRANSFORM rung_UNITS REPLACE "(.+)" "src/kernel/units/\\1.c")
  add_library(rung_${name} OBJECT ${rung_UNITS})
  target_link_libraries(rung_${name} PRIVATE cpumoe_internal)
  target_compile_definitions(rung_${name} PRIVATE RUNG=${name} SIMD_HEADER="simd/${rung_HEADER}.h")
  # Kernels exist only as optimised code, and their debug information would be most of the library.
  target_compile_options(rung_${name} PRIVATE -O2 -g0 ${rung_FLAGS})
  set(rung_objects ${rung_objects} $<TARGET_OBJECTS:rung_${name}> PARENT_SCOPE)
endfunction()

add_rung(scalar HEADER scalar UNITS ${everything}
  FLAGS -O1 -fno-tree-vectorize -fno-tree-slp-vectorize -DKEEP_LOOPS)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  set(avx512vnni ${avx512} -mavx512vnni)
  set(avx512vbmi ${avx512vnni} -mavx512vbmi -mavx512vbmi2)
  set(avx512bf16 ${avx512vbmi} -mavx512bf16)

  add_rung(ssse3 HEADER ssse3 UNITS ${everything} FLAGS -mssse3 WHEN __SSSE3__ UNLESS __AVX2__)
  # Loading a grid's entries gains nothing from AVX, and planar formats are rare on such old CPUs.
  add_rung(avx HEADER ssse3 UNITS small large probes floats rows quantize FLAGS -mavx
    WHEN __AVX__ UNLESS __AVX2__)
  add_rung(avx2 HEADER avx2 UNITS ${everything} FLAGS ${avx2} WHEN __AVX2__ UNLESS __AVX512VL__)
  add_rung(avxvnni HEADER avx2 UNITS ${better_dot} FLAGS ${avx2} -mavxvnni
    WHEN __AVXVNNI__ UNLESS __AVX512VL__)
  add_rung(avx512 HEADER avx512 UNITS ${everything} wide_floats FLAGS ${avx512}
    WHEN __AVX512VL__)
  add_rung(avx512vnni HEADER avx512 UNITS ${better_dot} FLAGS ${avx512vnni} WHEN __AVX512VNNI__)
  add_rung(avx512vbmi HEADER avx512 UNITS grid mxfp4 FLAGS ${avx512vbmi} WHEN __AVX512VBMI2__)
  add_rung(avx512bf16 HEADER avx512 UNITS bfloats probes FLAGS ${avx512bf16} WHEN __AVX512BF16__)
  # Tile instructions are inline assembly, and need no flag.
  add_rung(amx HEADER avx512 UNITS amx_quantized amx_floats amx_probes FLAGS ${avx512bf16}
    WHEN __AMX_INT8__)
else()
  add_rung(neon HEADER neon UNITS ${everything} FLAGS -march=armv8-a)
  # Assemblers accept sdot only from Armv8.2 on, which every CPU that has it implements.
  add_rung(dotprod HEADER neon UNITS ${better_dot} FLAGS -march=armv8.2-a+dotprod)
  add_rung(i8mm HEADER i8mm UNITS i8mm_quantized probes FLAGS -march=armv8.2-a+dotprod+i8mm)
endif()

# For src/dispatch/ladder.c.
file(CONFIGURE OUTPUT generated/built_units.h CONTENT "${built_units}")
