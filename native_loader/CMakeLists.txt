set(meta_layers "${PROJECT_SOURCE_DIR}/formats/meta_layers.txt")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${meta_layers}")
file(READ "${meta_layers}" meta_layers_text)
file(CONFIGURE OUTPUT meta_layers.inc CONTENT "R\"table(${meta_layers_text})table\"\n" @ONLY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/simd/")
add_library(unity_objects OBJECT ${sources})
target_compile_definitions(unity_objects PUBLIC UNITY_BUILDING PRIVATE UNITY_VERSION="${PROJECT_VERSION}")
foreach(back_end CUDA VULKAN METAL)
  set_property(SOURCE src/compute/device.cpp APPEND PROPERTY
               COMPILE_DEFINITIONS UNITY_HAS_${back_end}=$<BOOL:${UNITY_${back_end}}>)
endforeach()
target_include_directories(unity_objects PUBLIC include PRIVATE src "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(unity_objects PUBLIC ${UNITY_GGML_TARGET} sentencepiece-static)

# So that every CPU rounds a calibrated file alike.
set_source_files_properties(src/quantize/feedback.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)

set(our_targets unity_objects unity_cli)
set(variants)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(variants avx2 avx512 avx512_vnni)
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  set(avx512_vnni ${avx512} -mavx512vnni)
  target_compile_definitions(unity_objects PRIVATE UNITY_X86_KERNELS)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(variants neon_dotprod neon_i8mm)
  set(neon_dotprod -march=armv8.2-a+dotprod)
  set(neon_i8mm -march=armv8.2-a+dotprod+i8mm)
  target_compile_definitions(unity_objects PRIVATE UNITY_ARM_KERNELS)
endif()
foreach(variant ${variants})
  add_library(${variant} STATIC src/compute/cpu/simd/variant.cpp)
  target_include_directories(${variant} PRIVATE src)
  target_link_libraries(${variant} PRIVATE ${UNITY_GGML_TARGET})
  target_compile_definitions(${variant} PRIVATE UNITY_VARIANT="${variant}"
                             UNITY_VARIANT_KERNELS=${variant}_kernels)
  # Fusing a multiply and an add where ggml does not would change how values round. The warnings
  # come from the compilers' own headers.
  target_compile_options(${variant} PRIVATE ${${variant}} -ffp-contract=off
                         $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-uninitialized>)
  target_link_libraries(unity_objects PUBLIC ${variant})
  list(APPEND our_targets ${variant})
endforeach()

# The program has its own copy of the runtime, so it can be moved anywhere.
add_executable(unity_cli cli/main.cpp cli/interrupt.cpp cli/speech_output.cpp cli/wav.cpp
               cli/wav_writer.cpp)
# On Windows it gets an import library too, which must not replace the DLL's.
set_target_properties(unity_cli PROPERTIES OUTPUT_NAME unity ARCHIVE_OUTPUT_NAME unity_cli)
target_link_libraries(unity_cli PRIVATE unity_objects)

if(CMAKE_CROSSCOMPILING)
  add_executable(unity_serve EXCLUDE_FROM_ALL "${PROJECT_SOURCE_DIR}/tests/arm/serve.cpp")
  target_link_libraries(unity_serve PRIVATE unity_objects)
  list(APPEND our_targets unity_serve)
endif()

if(UNITY_SANITIZE)
  add_executable(unity_fuzz "${PROJECT_SOURCE_DIR}/tests/fuzz/load.cpp")
  target_link_libraries(unity_fuzz PRIVATE unity_objects)
  target_link_options(unity_fuzz PRIVATE -fsanitize=fuzzer)
  target_compile_options(unity_objects PRIVATE -fsanitize=fuzzer-no-link)
  list(APPEND our_targets unity_fuzz)
endif()

foreach(target ${our_targets})
  if(UNITY_SANITIZE)
    target_compile_options(${target} PRIVATE -fsanitize=undefined -fno-sanitize-recover=all)
  endif()
  target_compile_features(${target} PRIVATE cxx_std_17)
  # clang's own intrinsics use compound literals.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow
                         $<$<CXX_COMPILER_ID:Clang,AppleClang>:-Wno-c99-extensions>
                         $<$<BOOL:${UNITY_WERROR}>:-Werror>)
endforeach()

add_library(unity SHARED)
if(UNITY_SANITIZE)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-runtime-dir OUTPUT_VARIABLE runtime_dir
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  target_link_options(unity PRIVATE -shared-libsan "LINKER:-rpath,${runtime_dir}")
endif()
if(WIN32)
  set_target_properties(unity PROPERTIES PREFIX "")
endif()
target_include_directories(unity PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                        $<INSTALL_INTERFACE:include>)
target_link_libraries(unity PRIVATE unity_objects)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Another copy of ggml in the same process must not see ours.
  file(CONFIGURE OUTPUT exports.map CONTENT "{ global: unity_*; local: *; };\n")
  target_link_options(unity PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map")
endif()

if(UNITY_CUDA OR UNITY_VULKAN)
  # Their libraries are seldom on the system's path.
  set_target_properties(unity unity_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()

install(TARGETS unity EXPORT unity)
if(SKBUILD)
  install(TARGETS unity_cli DESTINATION "${SKBUILD_SCRIPTS_DIR}")
else()
  install(TARGETS unity_cli)
endif()
install(FILES include/unity.h TYPE INCLUDE)
install(EXPORT unity NAMESPACE unity:: FILE unityConfig.cmake
        DESTINATION "${CMAKE_INSTALL_LIBDIR}/cmake/unity")
