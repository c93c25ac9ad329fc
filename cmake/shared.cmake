# Makes `unity` a shared library.

add_library(unity SHARED)
if(UNITY_SANITIZE)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-runtime-dir OUTPUT_VARIABLE runtime_dir
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  target_link_options(unity PRIVATE -shared-libsan "LINKER:-rpath,${runtime_dir}")
endif()
if(WIN32)
  set_target_properties(unity PROPERTIES PREFIX "")
endif()
target_link_libraries(unity PRIVATE unity_objects)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Another copy of ggml in the same process must not see ours.
  file(CONFIGURE OUTPUT exports.map CONTENT "{ global: unity_*; local: *; };\n")
  target_link_options(unity PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map")
endif()

if(UNITY_CUDA OR UNITY_VULKAN)
  # Their libraries are seldom on the system's path.
  set_target_properties(unity ${our_targets} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()
