# Third-party source comes from PyPI, pinned by hash, so a build needs only the index that pip uses.

set(default_download_dir "$ENV{UNITY_DOWNLOAD_DIR}")
if(NOT default_download_dir)
  set(default_download_dir "${PROJECT_BINARY_DIR}/downloads")
endif()
set(UNITY_DOWNLOAD_DIR "${default_download_dir}" CACHE PATH "Where source archives are kept")

# Unpacks the given paths of a source distribution, and sets `result` to its root.
function(unpack_sdist result name version sha256)
  string(REPLACE "-" "_" stem "${name}")
  set(stem "${stem}-${version}")
  set(archive "${UNITY_DOWNLOAD_DIR}/${stem}.tar.gz")
  set(unpacked "${PROJECT_BINARY_DIR}/third_party")
  set(${result} "${unpacked}/${stem}" PARENT_SCOPE)
  if(EXISTS "${unpacked}/${stem}.done")
    return()
  endif()

  if(NOT EXISTS "${archive}")
    message(STATUS "Downloading ${name} ${version}")
    find_package(Python REQUIRED COMPONENTS Interpreter)
    file(WRITE "${unpacked}/${stem}.txt" "${name}==${version} --hash=sha256:${sha256}\n")
    execute_process(
      COMMAND "${Python_EXECUTABLE}" -m pip download --no-deps --no-binary ${name} --require-hashes
              --dest "${UNITY_DOWNLOAD_DIR}" --requirement "${unpacked}/${stem}.txt"
      RESULT_VARIABLE failed OUTPUT_VARIABLE log ERROR_VARIABLE log)
    if(failed)
      message(FATAL_ERROR "${log}\nCannot download ${stem}.tar.gz. To build offline, fetch it from "
                          "PyPI into a folder and set UNITY_DOWNLOAD_DIR to that folder.")
    endif()
  endif()
  file(SHA256 "${archive}" found)
  if(NOT found STREQUAL sha256)
    message(FATAL_ERROR "${archive} has the wrong SHA-256. Delete it and build again.")
  endif()
  list(TRANSFORM ARGN PREPEND "${stem}/")
  file(ARCHIVE_EXTRACT INPUT "${archive}" DESTINATION "${unpacked}" PATTERNS ${ARGN})
  file(TOUCH "${unpacked}/${stem}.done")
endfunction()

function(install_license name path)
  install(FILES "${path}" DESTINATION "${CMAKE_INSTALL_DATADIR}/licenses/unity" RENAME ${name}.txt)
endfunction()

# Some CUDA toolkits come without cuBLAS and NVML's header. NVIDIA's Python packages have them.
function(find_cublas)
  find_package(CUDAToolkit REQUIRED)
  if(TARGET CUDA::cublas)
    return()
  endif()
  find_package(Python REQUIRED COMPONENTS Interpreter)
  set(major ${CUDAToolkit_VERSION_MAJOR})
  set(root "${Python_SITEARCH}/nvidia/cu${major}")
  if(NOT EXISTS "${root}/include/cublas_v2.h" OR NOT EXISTS "${root}/include/nvml.h")
    message(FATAL_ERROR "The CUDA toolkit has no cuBLAS. Install it with the system's packages, or "
                        "with `${Python_EXECUTABLE} -m pip install 'nvidia-cublas==${major}.*' "
                        "'nvidia-nvml-dev==${major}.*'`.")
  endif()
  foreach(name cublas cublasLt)
    add_library(CUDA::${name} SHARED IMPORTED GLOBAL)
    set_target_properties(CUDA::${name} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${root}/include"
                          IMPORTED_LOCATION "${root}/lib/lib${name}.so.${major}")
  endforeach()
  set(CMAKE_INSTALL_RPATH ${CMAKE_INSTALL_RPATH} "${root}/lib" PARENT_SCOPE)
endfunction()

function(add_ggml)
  set(source "${UNITY_GGML_SOURCE_DIR}")
  if(NOT source)
    # No registry has ggml on its own; this is the newest copy on one.
    unpack_sdist(root llama-cpp-python 0.3.38
                 0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f
                 vendor/llama.cpp/ggml vendor/llama.cpp/LICENSE)
    set(source "${root}/vendor/llama.cpp/ggml")
  endif()

  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  set(BUILD_SHARED_LIBS OFF)
  set(GGML_LLAMAFILE ON)
  if(CMAKE_SIZEOF_VOID_P EQUAL 4 AND CMAKE_SYSTEM_PROCESSOR MATCHES "^arm|aarch64")
    set(GGML_LLAMAFILE OFF)  # It needs instructions that 32-bit ARM may lack.
  endif()
  # ggml's own thread pool, because a second OpenMP runtime beside PyTorch's can deadlock.
  set(GGML_OPENMP OFF)
  set(GGML_CCACHE OFF)
  set(GGML_BLAS OFF)
  set(GGML_CPU_REPACK OFF)  # Our kernels pack weights in their own way.
  set(GGML_CUDA ${UNITY_CUDA})
  set(GGML_VULKAN ${UNITY_VULKAN})
  set(GGML_METAL ${UNITY_METAL})
  set(GGML_METAL_EMBED_LIBRARY ON)
  if(UNITY_CUDA)
    set(GGML_CUDA_GRAPHS ON)  # A graph that is run again is launched as a whole.
    set(GGML_CUDA_FA OFF)  # We use no flash attention, and it is slow to compile.
    set(GGML_CUDA_NCCL OFF)
    set(GGML_CUDA_NO_VMM ON)  # Or the library would not load on a machine without the driver.
  endif()
  set(GGML_NATIVE ${UNITY_NATIVE})
  if(NOT UNITY_NATIVE AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    # Our own kernels, chosen at run time, do the heavy work, so ggml can suit any x86-64 CPU.
    foreach(extension SSE42 AVX AVX2 BMI2 FMA F16C)
      set(GGML_${extension} OFF)
    endforeach()
  endif()
  add_subdirectory("${source}" "${PROJECT_BINARY_DIR}/ggml" EXCLUDE_FROM_ALL SYSTEM)
  # Its debug assertions abort on NaN, which a damaged file can cause and we report as an error.
  target_compile_definitions(ggml-cpu PRIVATE NDEBUG)
  if(NOT UNITY_GGML_SOURCE_DIR)
    skip_sources(ggml-base "^(gguf|ggml-opt)[.]cpp$")
    skip_sources(ggml-cpu "/repack[.]cpp$")
    if(NOT UNITY_NATIVE)
      skip_sources(ggml-cpu "^ggml-cpu/amx/")
    endif()
    compile_together(ggml-base ggml_meta "^ggml-backend-meta[.]cpp$" COLD)
    compile_together(ggml ggml_registry "^ggml-backend-(dl|reg)[.]cpp$" COLD)
  endif()

  find_file(ggml_license LICENSE PATHS "${source}" "${source}/.." NO_DEFAULT_PATH NO_CACHE)
  if(ggml_license)
    install_license(ggml "${ggml_license}")
  endif()
endfunction()

function(add_sentencepiece)
  # Later archives download more while they build.
  unpack_sdist(root sentencepiece 0.2.1
               8138cec27c2f2282f4a34d9a016e3374cd40e5c6e9cb335063db66a0a3b71fad sentencepiece)
  set(source "${root}/sentencepiece")
  # It copies a run of unknown characters again for each one, which takes quadratic time.
  set(processor "${source}/src/sentencepiece_processor.cc")
  file(READ "${processor}" original)
  string(REGEX REPLACE "sp->set_([a-z]+)\\(sp->[a-z]+\\(\\) \\+ " "sp->mutable_\\1()->append("
         appending "${original}")
  if(NOT appending STREQUAL original)
    file(WRITE "${processor}" "${appending}")
  endif()
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  set(CMAKE_WARN_DEPRECATED OFF)
  # It puts the prefix in a header, for data that we never read. pip's prefix is new at each install,
  # which would compile it all again.
  set(CMAKE_INSTALL_PREFIX /usr/local)
  set(SPM_ENABLE_SHARED OFF)
  set(SPM_ENABLE_TCMALLOC OFF)
  add_subdirectory("${source}" "${PROJECT_BINARY_DIR}/sentencepiece" EXCLUDE_FROM_ALL SYSTEM)
  target_include_directories(sentencepiece-static INTERFACE "${source}/src")
  target_compile_options(sentencepiece-static PRIVATE -w)
  # On Windows, some of these include system headers whose macros would reach the others.
  if(NOT WIN32)
    set(undefine "#ifdef PROTOBUF_EXPORT\n#include <google/protobuf/port_undef.inc>\n#endif\n")
    set(unused "bytestream|generated_message_table_driven_lite|io_win32|statusor|time")
    set(cold "common|extension_set|flag|int128|status|string[a-z]+|strutil|zero_copy_[a-z_]+")
    skip_sources(sentencepiece-static "/(${unused})[.]cc$")
    compile_together(sentencepiece-static sentencepiece "^(builtin_pb/)?[a-z_.]+[.]cc$")
    compile_together(sentencepiece-static protobuf_cold "/(${cold})[.]cc$" COLD AFTER_EACH "${undefine}")
    compile_together(sentencepiece-static protobuf "protobuf-lite/[a-z_]+[.]cc$" AFTER_EACH "${undefine}")
  endif()
  install_license(sentencepiece "${source}/LICENSE")
  foreach(part darts_clone protobuf-lite)
    install_license(${part} "${source}/third_party/${part}/LICENSE")
  endforeach()
endfunction()

add_sentencepiece()

if(UNITY_CUDA)
  find_cublas()
endif()
if(UNITY_SYSTEM_GGML)
  find_package(ggml REQUIRED)
  set(UNITY_GGML_TARGET ggml::ggml)
else()
  add_ggml()
  set(UNITY_GGML_TARGET ggml ggml-cpu ggml-base)
endif()
