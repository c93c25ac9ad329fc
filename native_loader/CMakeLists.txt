set(meta_layers "${PROJECT_SOURCE_DIR}/formats/meta_layers.txt")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${meta_layers}")
file(READ "${meta_layers}" meta_layers_text)
file(CONFIGURE OUTPUT meta_layers.inc CONTENT "R\"table(${meta_layers_text})table\"\n" @ONLY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(unity SHARED ${sources})
target_compile_features(unity PRIVATE cxx_std_17)
target_compile_definitions(unity PRIVATE UNITY_BUILDING UNITY_VERSION="${PROJECT_VERSION}"
                           $<$<BOOL:${UNITY_NEEDS_AVX2}>:UNITY_NEEDS_AVX2>)
target_include_directories(unity
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>
  PRIVATE src "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(unity PRIVATE ${UNITY_GGML_TARGET})
if(NOT MSVC)
  target_compile_options(unity PRIVATE -Wall -Wextra -Wpedantic -Wshadow
                         $<$<BOOL:${UNITY_WERROR}>:-Werror>)
endif()
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Another copy of ggml in the same process must not see ours.
  file(CONFIGURE OUTPUT exports.map CONTENT "{ global: unity_*; local: *; };\n")
  target_link_options(unity PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map")
endif()

install(TARGETS unity EXPORT unity)
install(FILES include/unity.h TYPE INCLUDE)
install(EXPORT unity NAMESPACE unity:: FILE unityConfig.cmake
        DESTINATION "${CMAKE_INSTALL_LIBDIR}/cmake/unity")
