# The test of the vector operations: a program for each rung, compiled as that rung's kernels are.
add_custom_target(operations)
string(REGEX MATCHALL "rung_[a-z0-9]+" rungs "${rung_objects}")
list(REMOVE_ITEM rungs rung_amx) # whose operations are those of avx512bf16
foreach(rung ${rungs})
  string(REPLACE rung_ operations_ name ${rung})
  add_executable(${name} EXCLUDE_FROM_ALL rungs/operations.c ../src/format/grids.c)
  target_compile_definitions(${name} PRIVATE $<TARGET_PROPERTY:${rung},COMPILE_DEFINITIONS>)
  # The definitions must stay scalar code, or they might become the instructions under test.
  target_compile_options(${name} PRIVATE $<TARGET_PROPERTY:${rung},COMPILE_OPTIONS>
    -fno-tree-vectorize -fno-tree-slp-vectorize)
  target_link_libraries(${name} PRIVATE cpumoe_internal m -static)
  add_dependencies(operations ${name})
endforeach()

# The rest runs on the machine that builds it.
if(CMAKE_CROSSCOMPILING)
  return()
endif()

find_package(cmocka REQUIRED)

file(GLOB library_tests CONFIGURE_DEPENDS library/test_*.c)

# Each file is a program, linked to the static library so that it can reach the internals.
function(add_library_tests suffix tool)
  foreach(source ${library_tests})
    cmake_path(GET source STEM name)
    if("${name}${suffix}" STREQUAL test_dependencies_thread) # one thread does all of its work
      continue()
    endif()
    add_executable(${name}${suffix} ${ARGN} ${source} library/support.c)
    target_link_libraries(${name}${suffix} PRIVATE ${tool} ${CMOCKA_LIBRARIES}
      -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=pthread_create,--wrap=madvise)
    target_compile_definitions(${name}${suffix} PRIVATE
      VECTORS="${CMAKE_CURRENT_SOURCE_DIR}/vectors" MODELS="${PROJECT_SOURCE_DIR}/build/models")
    add_test(NAME ${name}${suffix} COMMAND ${name}${suffix})
    if(suffix)
      add_dependencies(sanitized ${name}${suffix})
      set_tests_properties(${name}${suffix} PROPERTIES LABELS sanitizers
        ENVIRONMENT "TSAN_OPTIONS=die_after_fork=0;ASAN_OPTIONS=allocator_may_return_null=1")
    endif()
  endforeach()
endfunction()

add_library_tests("" cpumoe_tool)
add_test(NAME check COMMAND cpumoe check --quick)
add_test(NAME full_check COMMAND cpumoe check --isa chosen)

# Kernels are linked as they are: instrumented, they take many minutes to compile, and `check` runs
# them against guard pages.
add_custom_target(sanitized)
set(reference_for_address ${reference_sources})
# The reference has no threads, and watching it for races would be most of these tests' time.
set(reference_for_thread $<TARGET_OBJECTS:cpumoe_reference>)
foreach(sanitizer address,undefined thread)
  string(REGEX MATCH "^[a-z]+" name ${sanitizer})
  add_library(tool_${name} STATIC EXCLUDE_FROM_ALL
    ${core_sources} ${reference_for_${name}} ${tool_sources} ${rung_objects})
  target_compile_options(tool_${name} PUBLIC -O1 -g -fsanitize=${sanitizer} -fno-sanitize-recover=all)
  target_link_libraries(tool_${name} PUBLIC -fsanitize=${sanitizer} cpumoe_internal Threads::Threads m)
  target_include_directories(tool_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  add_library_tests(_${name} tool_${name} EXCLUDE_FROM_ALL)

  add_executable(cpumoe_${name} EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/cli/main.c)
  target_link_libraries(cpumoe_${name} PRIVATE tool_${name})
  add_dependencies(sanitized cpumoe_${name})
  add_test(NAME check_${name} COMMAND cpumoe_${name} check --quick)
  set_tests_properties(check_${name} PROPERTIES LABELS sanitizers)
endforeach()

# Stands in for the CUDA driver, for the tests of `cpumoe bench`.
add_library(stand_in_cuda SHARED tool/stand_in_cuda.c)
set_target_properties(stand_in_cuda PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1 C_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/cuda)
target_compile_options(stand_in_cuda PRIVATE -Wno-missing-prototypes)

add_executable(amx_cases EXCLUDE_FROM_ALL rungs/amx_cases.c)
target_link_libraries(amx_cases PRIVATE cpumoe_tool Threads::Threads -static)

# The AMX units again, with counters for their AMX instructions. They displace the library's own.
if(TARGET rung_amx AND CMAKE_C_COMPILER_ID STREQUAL GNU)
  add_executable(count_amx EXCLUDE_FROM_ALL rungs/count_amx.c
    ../src/kernel/units/amx_quantized.c ../src/kernel/units/amx_floats.c)
  target_compile_definitions(count_amx PRIVATE $<TARGET_PROPERTY:rung_amx,COMPILE_DEFINITIONS>)
  target_compile_options(count_amx PRIVATE $<TARGET_PROPERTY:rung_amx,COMPILE_OPTIONS>
    -Wa,${CMAKE_CURRENT_SOURCE_DIR}/rungs/count_amx.s)
  target_link_libraries(count_amx PRIVATE cpumoe_internal cpumoe_reference -static)
endif()

if(CMAKE_C_COMPILER_ID STREQUAL Clang)
  add_subdirectory(fuzz)
endif()
