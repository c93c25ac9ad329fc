# Ways to spend less time compiling. Each takes a target, and acts on those of its sources whose
# names match a regular expression.

# Removes them from the target, and sets `result` to their full paths.
function(take_sources result target pattern)
  get_target_property(folder ${target} SOURCE_DIR)
  get_target_property(sources ${target} SOURCES)
  set(kept)
  set(taken)
  foreach(source ${sources})
    if(source MATCHES "${pattern}")
      cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY "${folder}" NORMALIZE)
      list(APPEND taken "${source}")
    else()
      list(APPEND kept "${source}")
    endif()
  endforeach()
  set_property(TARGET ${target} PROPERTY SOURCES ${kept})
  set(${result} ${taken} PARENT_SCOPE)
endfunction()

# For sources that nothing of ours calls.
function(skip_sources target pattern)
  take_sources(skipped ${target} "${pattern}")
endfunction()

# Compiles C++ sources as one file, so that their headers are read and instantiated only once. No
# two of them may then define the same private name.
#
#   COLD             optimizes less, for code that is never in an inner loop
#   AFTER_EACH text  puts this text after each source
function(compile_together target name pattern)
  cmake_parse_arguments(PARSE_ARGV 3 option COLD AFTER_EACH "")
  take_sources(sources ${target} "${pattern}")
  set(text "")
  foreach(source ${sources})
    string(APPEND text "#include \"${source}\"\n${option_AFTER_EACH}")
  endforeach()
  set(combined "${PROJECT_BINARY_DIR}/together/${name}.cpp")
  file(CONFIGURE OUTPUT "${combined}" CONTENT "@text@" @ONLY)
  target_sources(${target} PRIVATE "${combined}")
  if(option_COLD AND NOT MSVC)
    set_property(SOURCE "${combined}" TARGET_DIRECTORY ${target} PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
  endif()
endfunction()
