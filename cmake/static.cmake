# Makes `unity` a static library of one object file, in which only our own names are global. So a
# program may link its own ggml, SentencePiece or protobuf beside it.

if(NOT CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF" OR SKBUILD)
  message(FATAL_ERROR "UNITY_STATIC is for a CMake build for Linux, Android or another ELF system")
endif()
if(UNITY_CUDA OR UNITY_VULKAN OR UNITY_SYSTEM_GGML OR UNITY_SANITIZE)
  message(FATAL_ERROR "UNITY_STATIC cannot be used with a GPU, UNITY_SYSTEM_GGML or UNITY_SANITIZE")
endif()

set(archives ${variants} ${UNITY_GGML_TARGET} sentencepiece-static)
list(TRANSFORM archives REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archive_files)
set(merged "${CMAKE_CURRENT_BINARY_DIR}/unity.o")
# The final link would swap a template's code for the program's copy, and then miss our local name
# for it, so the groups that allow this go.
add_custom_command(
  OUTPUT "${merged}"
  COMMAND "${CMAKE_LINKER}" -r -o "${merged}" $<TARGET_OBJECTS:unity_objects>
          --start-group ${archive_files} --end-group
  COMMAND "${CMAKE_OBJCOPY}" --remove-section=.group --wildcard "--keep-global-symbol=unity_*" "${merged}"
  DEPENDS unity_objects $<TARGET_OBJECTS:unity_objects> ${archives}
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(unity STATIC "${merged}")
set_target_properties(unity PROPERTIES LINKER_LANGUAGE C)

# A C program must be told of the C++ runtime.
find_package(Threads REQUIRED)
set(system_libraries ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(REMOVE_ITEM system_libraries ${CMAKE_C_IMPLICIT_LINK_LIBRARIES})
# With -static, CMake gives this machine's paths.
list(TRANSFORM system_libraries REPLACE "^/.*/lib(.+)[.]a$" "\\1")
list(APPEND system_libraries m ${CMAKE_DL_LIBS} ${CMAKE_THREAD_LIBS_INIT})
list(TRANSFORM system_libraries PREPEND -l REGEX "^[^-/]")
list(REMOVE_DUPLICATES system_libraries)
target_link_libraries(unity INTERFACE ${system_libraries})
