# A libFuzzer program for each reader. `make fuzz` runs them.

set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
add_library(fuzzed STATIC EXCLUDE_FROM_ALL
  ${core_sources} ${rung_objects} ${reference_sources} ${PROJECT_SOURCE_DIR}/cli/npy_parser.c)
target_include_directories(fuzzed PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_options(fuzzed PUBLIC -O1 -g -fsanitize=fuzzer-no-link ${sanitizers})
target_link_libraries(fuzzed PUBLIC -fsanitize=fuzzer ${sanitizers} cpumoe_internal m)

add_custom_target(fuzzers)
foreach(reader gguf safetensors json npy)
  add_executable(fuzz_${reader} EXCLUDE_FROM_ALL ${reader}.c)
  target_link_libraries(fuzz_${reader} PRIVATE fuzzed)
  add_dependencies(fuzzers fuzz_${reader})
endforeach()
