# Included in a host's own CMake project, to build it in a fraction of the time. These hosts are
# asked for logits and never timed, so only ggml's arithmetic is optimised.
function(build_quickly)
  foreach(target ggml-base ggml-cpu)
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:C>:-O1>)
  endforeach()

  # A small file for each architecture, all with the same large headers.
  target_precompile_headers(llama PRIVATE ${CMAKE_SOURCE_DIR}/src/models/models.h)
endfunction()

cmake_language(DEFER DIRECTORY ${CMAKE_SOURCE_DIR} CALL build_quickly)
