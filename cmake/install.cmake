include(GNUInstallDirs)

install(TARGETS cpumoe cpumoe_shared cpumoe_static)
install(TARGETS ggml-cpumoe LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY include/cpumoe DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
