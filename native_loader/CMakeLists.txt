foreach(table meta_layers other_programs whisper)
  set(path "${PROJECT_SOURCE_DIR}/formats/${table}.txt")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${path}")
  file(READ "${path}" text)
  file(CONFIGURE OUTPUT ${table}.inc CONTENT "R\"table(@text@)table\"\n" @ONLY)
endforeach()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/simd/")
set(kernel_list src/compute/cpu/kernels.cpp)
list(REMOVE_ITEM sources ${kernel_list})
add_library(unity_objects OBJECT ${sources})
if(NOT UNITY_QUANTIZER)
  skip_sources(unity_objects "^src/(quantize/|api/encode_api)")
endif()
if(UNITY_SPEAKING)
  skip_sources(unity_objects "/no_speaker")
else()
  skip_sources(unity_objects "^src/(tasks/speak/|api/speak_api)")
  target_sources(unity_objects PRIVATE src/tasks/speak/no_speaker.cpp)
endif()
if(NOT UNITY_LANGUAGE_MODELS)
  skip_sources(unity_objects "^src/(tasks/generate/|api/generate_api)")
endif()
if(NOT UNITY_SCORING)
  skip_sources(unity_objects "^src/(tasks/corpus/|api/corpus_api)")
endif()
# base/ is left out, as the system's headers define macros that would reach other files.
compile_together(unity_objects compute "^src/(compute/|api/encode_api)")
compile_together(unity_objects tasks "^src/(tasks|audio|search)/")
compile_together(unity_objects text "^src/text/")
compile_together(unity_objects layers "^src/(layers|model|file)/")
compile_together(unity_objects api "^src/api/" COLD)
target_compile_definitions(unity_objects PUBLIC UNITY_BUILDING PRIVATE UNITY_VERSION="${PROJECT_VERSION}")
foreach(back_end CUDA VULKAN METAL)
  target_compile_definitions(unity_objects PRIVATE UNITY_HAS_${back_end}=$<BOOL:${UNITY_${back_end}}>)
endforeach()
set_property(SOURCE "${PROJECT_BINARY_DIR}/together/api.cpp" APPEND PROPERTY COMPILE_DEFINITIONS
             UNITY_HAS_SCORING=$<BOOL:${UNITY_SCORING}>)
target_include_directories(unity_objects PUBLIC include PRIVATE src "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(unity_objects PUBLIC ${UNITY_GGML_TARGET} sentencepiece-static)

# So that every CPU rounds a file alike. MSVC fuses nothing unless it is asked to.
if(NOT MSVC)
  set_source_files_properties(src/quantize/feedback.cpp src/quantize/codebook_rounding.cpp
                              src/quantize/k_rounding.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
  # These change no value. Without them, a loop with a choice or a square root gets no vectors.
  set_property(SOURCE src/quantize/k_rounding.cpp APPEND PROPERTY COMPILE_OPTIONS
               -fno-trapping-math -fno-math-errno)
  # GCC would merge two turns of the search for a word, and then use no vectors for it.
  set_property(SOURCE src/quantize/codebook_rounding.cpp APPEND PROPERTY COMPILE_OPTIONS
               $<$<CXX_COMPILER_ID:GNU>:-fno-loop-unroll-and-jam>)
endif()

set(our_targets unity_objects)
set(variants)
if(MSVC)
  message(WARNING "The fast kernels need the vector extensions of GCC or clang, so this build runs "
                  "on ggml's slower ones. docs/installing.md says how to build with clang.")
elseif(CMAKE_SIZEOF_VOID_P EQUAL 4 AND NOT EMSCRIPTEN)
  # These run on ggml's kernels. A 32-bit system may well report a 64-bit processor.
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(variants avx2 avx512 avx512_vnni)
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  set(avx512_vnni ${avx512} -mavx512vnni)
  set(avx_vnni ${avx2} -mavxvnni)
  # It needs GCC 11 or clang 12, and an assembler as new.
  include(CheckCXXSourceCompiles)
  check_cxx_source_compiles([[int main() { asm("{vex} vpdpbusd %ymm0, %ymm0, %ymm0"); }]]
                            UNITY_ASSEMBLES_AVX_VNNI)
  include(CheckCXXCompilerFlag)
  check_cxx_compiler_flag(-mavxvnni UNITY_COMPILES_AVX_VNNI)
  if(UNITY_ASSEMBLES_AVX_VNNI AND UNITY_COMPILES_AVX_VNNI)
    list(APPEND variants avx_vnni)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(variants neon_dotprod neon_i8mm)
  set(neon_dotprod -march=armv8.2-a+dotprod)
  set(neon_i8mm -march=armv8.2-a+dotprod+i8mm)
elseif(EMSCRIPTEN)
  set(variants wasm_simd wasm_relaxed)
  set(wasm_simd -O2)
  set(wasm_relaxed -O2 -mrelaxed-simd)
endif()

if(NOT UNITY_ALL_KERNELS AND "avx2" IN_LIST variants AND NOT CMAKE_CROSSCOMPILING)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -march=native -dM -E -x c++ /dev/null
                  OUTPUT_VARIABLE macros ERROR_QUIET)
  if(macros MATCHES "__AVX512VNNI__")
    set(variants avx512_vnni)
  elseif(macros MATCHES "__AVXVNNI__" AND "avx_vnni" IN_LIST variants)
    set(variants avx_vnni)
  elseif(macros MATCHES "__AVX512BW__")
    set(variants avx512)
  elseif(macros MATCHES "__AVX2__")
    set(variants avx2)
  endif()
endif()

# This file lists the variants. It stands alone, so that adding one compiles nothing else again.
# Each WebAssembly module compiles it for its own variant.
if(NOT EMSCRIPTEN)
  target_sources(unity_objects PRIVATE ${kernel_list})
endif()
foreach(variant ${variants})
  string(TOUPPER UNITY_WITH_${variant} macro)
  set_property(SOURCE ${kernel_list} APPEND PROPERTY COMPILE_DEFINITIONS ${macro})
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

if(UNITY_CONSOLE)
  # The program has its own copy of the runtime, so it can be moved anywhere.
  add_executable(unity_cli cli/main.cpp cli/interrupt.cpp cli/speech_output.cpp cli/utf8_console.cpp
                 cli/wav.cpp cli/wav_chunks.cpp cli/wav_writer.cpp)
  compile_together(unity_cli console "^cli/(main|speech_output|wav|wav_chunks|wav_writer)[.]cpp$")
  # On Windows it gets an import library too, which must not replace the DLL's.
  set_target_properties(unity_cli PROPERTIES OUTPUT_NAME unity ARCHIVE_OUTPUT_NAME unity_cli)
  target_link_libraries(unity_cli PRIVATE unity_objects)
  list(APPEND our_targets unity_cli)
endif()

if(CMAKE_CROSSCOMPILING)
  add_executable(unity_serve EXCLUDE_FROM_ALL "${PROJECT_SOURCE_DIR}/tests/helpers/served_model.cpp")
  target_link_libraries(unity_serve PRIVATE unity_objects)
  list(APPEND our_targets unity_serve)
endif()

if(UNITY_SANITIZE)
  add_executable(unity_fuzz "${PROJECT_SOURCE_DIR}/tests/fuzz/load.cpp")
  target_include_directories(unity_fuzz PRIVATE src)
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
  if(MSVC)
    # It ignores our hints for GCC's optimizer, and would warn of each pragma and attribute.
    target_compile_options(${target} PRIVATE /permissive- /wd4068 /wd5030
                           $<$<CXX_COMPILER_ID:MSVC>:/Zc:lambda>)
  else()
    # clang's own intrinsics use compound literals. GCC takes the sources that are compiled together
    # for headers, and would warn of their private types.
    target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow
                           $<$<CXX_COMPILER_ID:Clang,AppleClang>:-Wno-c99-extensions>
                           $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>
                           $<$<BOOL:${UNITY_WERROR}>:-Werror>)
  endif()
endforeach()

# A WebAssembly module links unity_objects, and installs nothing.
if(EMSCRIPTEN)
  return()
endif()

if(UNITY_STATIC)
  include("${PROJECT_SOURCE_DIR}/cmake/static.cmake")
else()
  include("${PROJECT_SOURCE_DIR}/cmake/shared.cmake")
endif()
target_include_directories(unity PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                        $<INSTALL_INTERFACE:include>)
include("${PROJECT_SOURCE_DIR}/cmake/install.cmake")
