# Benchmarks for developers. None is part of the default build.

add_executable(cpumoe-against EXCLUDE_FROM_ALL against.c)
target_link_libraries(cpumoe-against PRIVATE cpumoe_tool)

add_executable(cpumoe-kernels EXCLUDE_FROM_ALL kernels.c)
target_link_libraries(cpumoe-kernels PRIVATE cpumoe_tool)

add_executable(cpumoe-many-cores EXCLUDE_FROM_ALL many_cores.c simulator.c)
target_link_libraries(cpumoe-many-cores PRIVATE cpumoe_tool)

add_executable(cpumoe-peers EXCLUDE_FROM_ALL peers.c ggml_peer.c)
target_link_libraries(cpumoe-peers PRIVATE cpumoe_tool)

add_executable(cpumoe-formats EXCLUDE_FROM_ALL formats.c)
target_link_libraries(cpumoe-formats PRIVATE cpumoe_tool)

# Only the C interface is used, so oneDNN's CMake package, which wants C++, is left alone.
find_path(DNNL_INCLUDE oneapi/dnnl/dnnl.h)
find_library(DNNL_LIBRARY dnnl)
if(DNNL_INCLUDE AND DNNL_LIBRARY)
  add_executable(cpumoe-linear EXCLUDE_FROM_ALL linear.c)
  target_include_directories(cpumoe-linear SYSTEM PRIVATE ${DNNL_INCLUDE})
  target_link_libraries(cpumoe-linear PRIVATE cpumoe_tool ${DNNL_LIBRARY})
endif()
