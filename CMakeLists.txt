cmake_minimum_required(VERSION 3.25)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(unity VERSION ${version} LANGUAGES C CXX)

option(UNITY_NATIVE "Build for this machine's CPU. The result may not run on others." OFF)
option(UNITY_WERROR "Treat warnings in our code as errors" OFF)
option(UNITY_SYSTEM_GGML "Link an installed ggml" OFF)
set(UNITY_GGML_SOURCE_DIR "" CACHE PATH "Build this ggml source tree and download none")

if(SKBUILD)
  foreach(part converter formats native_loader quantize)
    if(NOT EXISTS "${PROJECT_SOURCE_DIR}/src/unity_ggml/${part}/__init__.py")
      message(FATAL_ERROR "src/unity_ggml/${part} must be a symbolic link to ../../${part}. "
                          "Clone again with `git clone -c core.symlinks=true`.")
    endif()
  endforeach()
  set(CMAKE_INSTALL_LIBDIR lib)
endif()
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
add_subdirectory(native_loader)
