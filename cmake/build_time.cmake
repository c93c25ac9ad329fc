# Ways to spend less time compiling. Each takes a target, and acts on the sources that match a
# regular expression.

function(find_sources result target pattern)
  get_target_property(folder ${target} SOURCE_DIR)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "${pattern}")
  set(paths)
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY "${folder}" NORMALIZE)
    list(APPEND paths "${source}")
  endforeach()
  set(${result} ${paths} PARENT_SCOPE)
endfunction()

# For sources that nothing of ours calls.
function(skip_sources target pattern)
  find_sources(paths ${target} "${pattern}")
  set_property(SOURCE ${paths} TARGET_DIRECTORY ${target} PROPERTY HEADER_FILE_ONLY ON)
endfunction()

# For sources that are never in an inner loop.
function(optimize_lightly target pattern)
  find_sources(paths ${target} "${pattern}")
  set_property(SOURCE ${paths} TARGET_DIRECTORY ${target} APPEND PROPERTY COMPILE_OPTIONS
               $<$<AND:$<CONFIG:Release>,$<NOT:$<BOOL:${MSVC}>>>:-O1>)
endfunction()

# Compiles the sources as one file, so that their headers are read and instantiated only once. No
# two of them may then define the same private name. CMake calls this a unity build.
function(compile_together target group pattern)
  find_sources(paths ${target} "${pattern}")
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  set_property(SOURCE ${paths} TARGET_DIRECTORY ${target} PROPERTY UNITY_GROUP ${group})
endfunction()
