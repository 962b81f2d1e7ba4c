cmake_minimum_required(VERSION 3.21)

file(STRINGS include/cpumoe/cpumoe.h version REGEX "define CPUMOE_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(cpumoe VERSION ${version} LANGUAGES C
  DESCRIPTION "Mixture-of-Experts layers on the CPU")

option(CPUMOE_TESTS "Build the C tests, which need cmocka" OFF)
option(CPUMOE_WERROR "Treat warnings as errors" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set_property(GLOBAL PROPERTY TARGET_MESSAGES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
find_package(Threads REQUIRED)

# The numerical definition rounds every operation: the compiler must not fuse or reorder them.
add_compile_options(-ffp-contract=off -fno-fast-math -fno-math-errno)
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes
  $<$<C_COMPILER_ID:Clang>:-Wno-pass-failed> $<$<BOOL:${CPUMOE_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE)

# ---- The library ----

add_library(cpumoe_internal INTERFACE)
target_include_directories(cpumoe_internal INTERFACE include src)
include(cmake/rungs.cmake)

# A file whose name ends in a system's is for that system alone.
function(find_sources variable)
  file(GLOB found CONFIGURE_DEPENDS ${ARGN})
  if(WIN32)
    list(FILTER found EXCLUDE REGEX "linux.c$")
  else()
    list(FILTER found EXCLUDE REGEX "windows.c$")
  endif()
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

find_sources(core_sources src/*/*.c)
foreach(kind SHARED STATIC)
  string(TOLOWER cpumoe_${kind} library)
  add_library(${library} ${kind} ${core_sources} ${rung_objects})
  target_include_directories(${library} PRIVATE src PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
  target_link_libraries(${library} PRIVATE Threads::Threads)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME cpumoe)
endforeach()
target_compile_definitions(cpumoe_shared PRIVATE CPUMOE_BUILDING_SHARED)
set_target_properties(cpumoe_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

# ---- The reference and the tool ----

find_sources(reference_sources reference/*.c)
add_library(cpumoe_reference STATIC ${reference_sources})
target_include_directories(cpumoe_reference PUBLIC . src)
target_link_libraries(cpumoe_reference PUBLIC cpumoe_static m)

find_sources(tool_sources cli/*.c cli/*/*.c)
list(FILTER tool_sources EXCLUDE REGEX "/main.c$")
add_library(cpumoe_tool STATIC ${tool_sources})
target_link_libraries(cpumoe_tool PUBLIC cpumoe_reference ${CMAKE_DL_LIBS})

add_executable(cpumoe cli/main.c)
target_link_libraries(cpumoe PRIVATE cpumoe_tool)

add_executable(cpumoe-static EXCLUDE_FROM_ALL cli/main.c ${tool_sources})
target_compile_definitions(cpumoe-static PRIVATE STATIC_TOOL)
target_link_libraries(cpumoe-static PRIVATE cpumoe_reference -static)

# ---- The plug-in for llama.cpp. It finds the host's functions at run time. ----

find_sources(plugin_sources bindings/ggml/*.c)
add_library(ggml-cpumoe MODULE ${plugin_sources} bindings/openmp.c)
target_include_directories(ggml-cpumoe PRIVATE . src)
target_link_libraries(ggml-cpumoe PRIVATE cpumoe_static ${CMAKE_DL_LIBS})

include(cmake/install.cmake)
add_subdirectory(bench)

if(CPUMOE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
