# The WebAssembly build, which `make web` runs. A browser refuses a whole module if it lacks one of
# its instructions, and shares memory only on an isolated page. So the runtime is compiled once, and
# linked for each choice of kernels and of threads.

set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
# Emscripten claims to be x86, and ggml would then leave out its kernels for WebAssembly.
set(CMAKE_SYSTEM_PROCESSOR wasm32)

# Every visitor downloads the module, so only the code that computes is optimized for speed.
foreach(language C CXX)
  set(CMAKE_${language}_FLAGS_RELEASE "-Oz -DNDEBUG")
endforeach()
# Atomic instructions also work on memory that is not shared.
add_compile_options(-msimd128 -pthread -fwasm-exceptions -fno-PIC)
add_link_options(-O2 -Wno-version-check -fwasm-exceptions -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4GB
                 -sMEMORY_GROWTH_LINEAR_STEP=2MB -sINITIAL_MEMORY=4MB -sSTACK_SIZE=2MB)

# Makes a program of the runtime and one variant of its kernels.
function(add_web_program target variant)
  set(runtime "${PROJECT_SOURCE_DIR}/native_loader")
  add_executable(${target} ${ARGN} "${runtime}/src/compute/cpu/kernels.cpp")
  string(TOUPPER UNITY_WITH_${variant} macro)
  target_compile_definitions(${target} PRIVATE ${macro})
  target_compile_features(${target} PRIVATE cxx_std_17)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow $<$<BOOL:${UNITY_WERROR}>:-Werror>)
  target_include_directories(${target} PRIVATE "${runtime}/src")
  target_link_libraries(${target} PRIVATE unity_objects)
endfunction()

# A browser starts a worker only when its parent is idle, so all of them start with the module.
function(use_web_threads target num_workers)
  target_link_options(${target} PRIVATE -pthread -Wno-pthreads-mem-growth -sPTHREAD_POOL_SIZE=${num_workers}
                      -sPTHREAD_POOL_SIZE_STRICT=2 -sDEFAULT_PTHREAD_STACK_SIZE=512KB)
endfunction()

function(add_web_module name variant)
  file(GLOB glue CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/web/*.cpp")
  set(console "${PROJECT_SOURCE_DIR}/native_loader/cli")
  add_web_program(${name} ${variant} ${glue} "${console}/wav.cpp" "${console}/wav_chunks.cpp")
  target_include_directories(${name} PRIVATE "${console}")
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_SOURCE_DIR}/web")
  target_link_options(${name} PRIVATE --no-entry -sMODULARIZE -sEXPORT_ES6 -sENVIRONMENT=web,worker,node
                      -sEXPORTED_FUNCTIONS=_malloc,_free -sEXPORTED_RUNTIME_METHODS=wasmMemory
                      -sFILESYSTEM=0 -sDYNAMIC_EXECUTION=0)
endfunction()

# The tests of values drive these from Node.
function(add_web_test_program name variant)
  add_web_program(${name} ${variant} EXCLUDE_FROM_ALL "${PROJECT_SOURCE_DIR}/tests/helpers/served_model.cpp")
  target_link_options(${name} PRIVATE -sNODERAWFS -sEXIT_RUNTIME)
  # One of its commands calls the quantizer, which this build leaves out.
  target_link_options(${name} PRIVATE -sERROR_ON_UNDEFINED_SYMBOLS=0 -sWARN_ON_UNDEFINED_SYMBOLS=0)
endfunction()

function(optimize level target)
  set_property(SOURCE ${ARGN} TARGET_DIRECTORY ${target} APPEND PROPERTY COMPILE_OPTIONS ${level})
endfunction()

function(add_web_targets)
  get_target_property(ggml ggml-cpu SOURCE_DIR)
  target_compile_options(ggml-cpu PRIVATE -O2)
  optimize(-Os ggml-cpu "${ggml}/ggml-cpu/ops.cpp")  # Most of its operations never run.
  optimize(-Os unity_objects "${PROJECT_BINARY_DIR}/together/tasks.cpp")
  optimize(-O2 unity_objects "${PROJECT_BINARY_DIR}/together/compute.cpp"
           "${PROJECT_SOURCE_DIR}/native_loader/src/base/crc32.cpp")

  foreach(kernels simd relaxed)
    add_web_module(unity-${kernels} wasm_${kernels})
    add_web_module(unity-${kernels}-threads wasm_${kernels})
    use_web_threads(unity-${kernels}-threads Module.threads-1)
  endforeach()

  add_web_test_program(serve_wasm_simd wasm_simd)
  add_web_test_program(serve_wasm_relaxed wasm_relaxed)
  use_web_threads(serve_wasm_relaxed "process.argv[2]")
  add_web_test_program(serve_as_on_arm wasm_relaxed)
  target_sources(serve_as_on_arm PRIVATE "${PROJECT_SOURCE_DIR}/tests/wasm/as_on_arm.cpp")
  target_compile_options(serve_as_on_arm PRIVATE -O2 -mrelaxed-simd -ffp-contract=off)
endfunction()
