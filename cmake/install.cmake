# Installs the library and the console, with the files by which other builds find them.

# A program runs with any later release that has this number.
set(abi_version 1)

if(NOT SKBUILD)
  set_target_properties(unity PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${abi_version})
elseif(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # A wheel cannot hold a symbolic link. So libunity.so is the library, and libunity.so.1, which
  # programs ask for when they start, is an empty library that depends on it. A dependency takes the
  # soname of the file that was linked, so that one is linked to a placeholder.
  set(soname libunity.so.${abi_version})
  set_target_properties(unity PROPERTIES NO_SONAME ON)
  target_link_options(unity PRIVATE "LINKER:-soname,${soname}")
  file(CONFIGURE OUTPUT empty.c CONTENT "")
  add_library(unity_placeholder SHARED "${CMAKE_CURRENT_BINARY_DIR}/empty.c")
  set_target_properties(unity_placeholder PROPERTIES OUTPUT_NAME unity LIBRARY_OUTPUT_DIRECTORY placeholder)
  add_library(unity_forwarder MODULE "${CMAKE_CURRENT_BINARY_DIR}/empty.c")
  set_target_properties(unity_forwarder PROPERTIES OUTPUT_NAME unity SUFFIX .so.${abi_version}
                        INSTALL_RPATH "$ORIGIN")
  target_link_libraries(unity_forwarder PRIVATE unity_placeholder)
  target_link_options(unity_forwarder PRIVATE "LINKER:--no-as-needed")
  install(TARGETS unity_forwarder DESTINATION "${CMAKE_INSTALL_LIBDIR}")
endif()

install(TARGETS unity EXPORT unity)
if(SKBUILD)
  install(TARGETS unity_cli DESTINATION "${SKBUILD_SCRIPTS_DIR}")
elseif(UNITY_CONSOLE)
  install(TARGETS unity_cli)
endif()
install(FILES include/unity.h TYPE INCLUDE)
if(UNITY_QUANTIZER)
  install(FILES include/unity_quantize.h TYPE INCLUDE)
endif()

include(CMakePackageConfigHelpers)
set(cmake_folder "${CMAKE_INSTALL_LIBDIR}/cmake/unity")
write_basic_package_version_file(unityConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT unity NAMESPACE unity:: FILE unityConfig.cmake DESTINATION "${cmake_folder}")
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/unityConfigVersion.cmake" DESTINATION "${cmake_folder}")

# The paths in unity.pc start from its own folder, as pip and `--prefix` choose the prefix later.
file(RELATIVE_PATH pc_to_include "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
if(UNITY_STATIC)
  list(JOIN system_libraries " " pc_private)
elseif(NOT WIN32)
  set(pc_rpath " -Wl,-rpath,\${libdir}")
endif()
configure_file("${CMAKE_CURRENT_LIST_DIR}/unity.pc.in" unity.pc @ONLY)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/unity.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
