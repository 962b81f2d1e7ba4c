cmake_minimum_required(VERSION 3.21)

file(STRINGS include/cpumoe/cpumoe.h version REGEX "define CPUMOE_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(cpumoe VERSION ${version} LANGUAGES C
  DESCRIPTION "Mixture-of-Experts layers on the CPU")

option(CPUMOE_TESTS "Build the C tests, which need cmocka" OFF)
option(CPUMOE_NATIVE "Build only the rungs that this CPU uses: a quicker build, for it alone" OFF)
option(CPUMOE_WERROR "Treat warnings as errors, as `make test` does" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_OPTIMIZE_DEPENDENCIES ON) # the tool compiles beside the kernels, not after them
set_property(GLOBAL PROPERTY TARGET_MESSAGES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
find_package(Threads REQUIRED)
include(GNUInstallDirs)

# The numerical definition rounds every operation: the compiler must not fuse or reorder them.
add_compile_options(-ffp-contract=off -fno-fast-math -fno-math-errno)
add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes
  $<$<C_COMPILER_ID:Clang>:-Wno-pass-failed> $<$<BOOL:${CPUMOE_WERROR}>:-Werror>)
add_compile_options(-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)

if(WIN32)
  enable_language(RC)
  # gcc spills vectors with aligned moves, though it can't align a Windows stack for them.
  add_compile_options(-Wa,-muse-unaligned-vector-move)
  add_link_options(-static)
  add_compile_definitions(_WIN32_WINNT=0x0a00)
endif()

# ---- The library ----

add_library(cpumoe_internal INTERFACE)
target_include_directories(cpumoe_internal INTERFACE include src ${PROJECT_BINARY_DIR}/generated)
include(cmake/rungs.cmake)

# A first build takes minutes, so it says how many. The costs are seconds of one core of a Zen 3.
if(NOT EXISTS ${PROJECT_BINARY_DIR}/libcpumoe.a)
  set(cost_of_a_unit 4)
  set(cost_of_the_rest 50)
  string(REGEX MATCHALL "UNIT" units "${built_units}")
  list(LENGTH units units)
  math(EXPR seconds "(${units} * ${cost_of_a_unit} + ${cost_of_the_rest} + 19) / 20 * 10")
  set(cpus "every CPU")
  if(CPUMOE_NATIVE)
    set(cpus "this CPU alone")
  endif()
  message(NOTICE "Building the kernels for ${cpus}. On two cores that takes about ${seconds} seconds.")
endif()

# Globs for sources, and leaves out those of the other system: *linux.c or *windows.c.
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

# The few files that define public functions are compiled twice: the shared library exports those
# functions, and the static one hides them. Both libraries use the same objects for all the rest.
foreach(source ${core_sources})
  file(STRINGS ${source} defines_public REGEX "^([a-z].*[ *(])?cpumoe_[a-z0-9_]+[)]?[(]")
  if(defines_public)
    list(APPEND public_sources ${source})
  else()
    list(APPEND private_sources ${source})
  endif()
endforeach()

add_library(private_core OBJECT ${private_sources})
target_link_libraries(private_core PRIVATE cpumoe_internal)
set(private_objects $<TARGET_OBJECTS:private_core> ${rung_objects})

add_library(exported_core OBJECT ${public_sources})
target_link_libraries(exported_core PRIVATE cpumoe_internal)
target_compile_definitions(exported_core PRIVATE CPUMOE_BUILDING_SHARED)
target_compile_options(exported_core PRIVATE -g) # the test of the ABI reads the debug information

add_library(cpumoe_static STATIC ${public_sources} ${private_objects})
add_library(cpumoe_shared SHARED $<TARGET_OBJECTS:exported_core> ${private_objects})
set_target_properties(cpumoe_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

foreach(library cpumoe_shared cpumoe_static)
  target_include_directories(${library} PRIVATE src ${PROJECT_BINARY_DIR}/generated PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${library} PRIVATE Threads::Threads)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME cpumoe)
endforeach()

# ---- The reference and the tool ----

find_sources(reference_sources reference/*.c)
add_library(cpumoe_reference STATIC ${reference_sources})
target_include_directories(cpumoe_reference PUBLIC . src)
target_link_libraries(cpumoe_reference PUBLIC cpumoe_static m)

find_sources(tool_sources cli/*.c cli/*/*.c)
list(FILTER tool_sources EXCLUDE REGEX "/main.c$")
add_library(cpumoe_tool STATIC ${tool_sources})
target_link_libraries(cpumoe_tool PUBLIC cpumoe_reference ${CMAKE_DL_LIBS})

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
target_compile_definitions(cpumoe_tool PRIVATE BIN_TO_LIB="${bin_to_lib}")

add_executable(cpumoe cli/main.c $<$<BOOL:${WIN32}>:cli/windows.rc>)
target_link_libraries(cpumoe PRIVATE cpumoe_tool)

# The tool, linked statically. It can load no GPU driver, so its own copy of the one file that would
# do so takes the place of cpumoe_tool's.
add_executable(cpumoe-static EXCLUDE_FROM_ALL cli/main.c cli/platform_linux.c)
target_compile_definitions(cpumoe-static PRIVATE STATIC_TOOL)
target_link_libraries(cpumoe-static PRIVATE cpumoe_tool -static)

# ---- Bindings. Both find their host's functions at run time. ----

find_sources(plugin_sources bindings/ggml/*.c)
add_library(ggml-cpumoe MODULE ${plugin_sources})
target_include_directories(ggml-cpumoe PRIVATE . src)
target_link_libraries(ggml-cpumoe PRIVATE cpumoe_static ${CMAKE_DL_LIBS})

if(WIN32)
  set_target_properties(ggml-cpumoe PROPERTIES PREFIX "")
else()
  # The host closes the plug-in, yet keeps pointers to its functions.
  target_link_options(ggml-cpumoe PRIVATE -Wl,-z,nodelete)

  # What the Python package loads: the library, and a parallel loop on PyTorch's OpenMP threads.
  add_library(cpumoe-python MODULE bindings/openmp.c $<TARGET_OBJECTS:exported_core> ${private_objects})
  target_include_directories(cpumoe-python PRIVATE .)
  target_link_libraries(cpumoe-python PRIVATE Threads::Threads -Wl,-Bsymbolic)
  set_target_properties(cpumoe-python PROPERTIES C_VISIBILITY_PRESET default)
endif()

include(cmake/install.cmake)
add_subdirectory(bench)

if(CPUMOE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
