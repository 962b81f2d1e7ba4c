include(CMakePackageConfigHelpers)

install(TARGETS cpumoe)
install(TARGETS cpumoe_shared cpumoe_static EXPORT cpumoe)
install(DIRECTORY include/cpumoe TYPE INCLUDE)
install(FILES docs/cpumoe.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES LICENSE NOTICE TYPE DOC)

# Both package files find the rest from their own place, so the prefix may move.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/cpumoe)
set_target_properties(cpumoe_shared PROPERTIES EXPORT_NAME cpumoe)
set_target_properties(cpumoe_static PROPERTIES EXPORT_NAME static)
install(EXPORT cpumoe NAMESPACE cpumoe:: FILE cpumoe-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(cpumoe-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/cpumoe-config.cmake ${PROJECT_BINARY_DIR}/cpumoe-config-version.cmake
  DESTINATION ${package_folder})

file(RELATIVE_PATH to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/cpumoe.pc.in cpumoe.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/cpumoe.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

install(TARGETS ggml-cpumoe LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})

if(NOT WIN32)
  # The files inside the Python package. A wheel gets the Python sources from pyproject.toml, and
  # build/python, which the tests import, gets them here.
  install(TARGETS cpumoe cpumoe-python ggml-cpumoe
    RUNTIME DESTINATION bin COMPONENT python EXCLUDE_FROM_ALL
    LIBRARY DESTINATION lib COMPONENT python EXCLUDE_FROM_ALL)
  if(NOT SKBUILD)
    install(DIRECTORY bindings/python/cpumoe/ DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
  endif()
endif()
