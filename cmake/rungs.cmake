# Each rung's compiler flags and units. A unit is one file of src/kernel/units, compiled once for
# each rung that lists it; src/dispatch/ladder.c must list the same. No other code gets these flags.

set(better_dot small large grid planar probes)
set(everything ${better_dot} floats rows quantize)

# Units include every decoder, so a new format needs no line here.
file(GLOB decoders CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src src/kernel/decode/*.h)
list(TRANSFORM decoders REPLACE "(.+)" "#include \"\\1\"\n")
string(CONCAT decoders ${decoders})
file(CONFIGURE OUTPUT generated/decoders.h CONTENT "${decoders}")

function(add_rung name)
  cmake_parse_arguments(PARSE_ARGV 1 rung "" "HEADER" "FLAGS;UNITS")
  list(TRANSFORM rung_UNITS REPLACE "(.+)" "src/kernel/units/\\1.c")
  add_library(rung_${name} OBJECT ${rung_UNITS})
  target_link_libraries(rung_${name} PRIVATE cpumoe_internal)
  target_include_directories(rung_${name} PRIVATE ${PROJECT_BINARY_DIR}/generated)
  target_compile_definitions(rung_${name} PRIVATE RUNG=${name} SIMD_HEADER="simd/${rung_HEADER}.h")
  # Kernels exist only as optimised code, and their debug information would be most of the library.
  target_compile_options(rung_${name} PRIVATE ${rung_FLAGS} -O2 -g0)
  set(rung_objects ${rung_objects} $<TARGET_OBJECTS:rung_${name}> PARENT_SCOPE)
endfunction()

add_rung(scalar HEADER scalar UNITS ${everything} FLAGS -fno-tree-vectorize -fno-tree-slp-vectorize)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  set(avx512vnni ${avx512} -mavx512vnni)
  set(avx512vbmi ${avx512vnni} -mavx512vbmi)
  set(avx512bf16 ${avx512vbmi} -mavx512bf16)

  add_rung(ssse3 HEADER ssse3 UNITS ${everything} FLAGS -mssse3)
  add_rung(avx HEADER ssse3 UNITS ${everything} FLAGS -mavx)
  add_rung(avx2 HEADER avx2 UNITS ${everything} FLAGS ${avx2})
  add_rung(avxvnni HEADER avx2 UNITS ${better_dot} FLAGS ${avx2} -mavxvnni)
  add_rung(avx512 HEADER avx512 UNITS ${everything} FLAGS ${avx512})
  add_rung(avx512vnni HEADER avx512 UNITS ${better_dot} FLAGS ${avx512vnni})
  add_rung(avx512vbmi HEADER avx512 UNITS grid FLAGS ${avx512vbmi})
  add_rung(avx512bf16 HEADER avx512 UNITS bfloats probes FLAGS ${avx512bf16})
  # Tile instructions are inline assembly, and need no flag.
  add_rung(amx HEADER avx512 UNITS amx_quantized amx_floats amx_probes FLAGS ${avx512bf16})
else()
  add_rung(neon HEADER neon UNITS ${everything} FLAGS -march=armv8-a)
  # Assemblers accept sdot only from Armv8.2 on, which every CPU that has it implements.
  add_rung(dotprod HEADER neon UNITS ${better_dot} FLAGS -march=armv8.2-a+dotprod)
endif()
