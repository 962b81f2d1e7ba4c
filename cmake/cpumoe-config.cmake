# find_package(cpumoe) gives the targets cpumoe::cpumoe and cpumoe::static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/cpumoe-targets.cmake)
