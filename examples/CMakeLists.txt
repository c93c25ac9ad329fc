# Builds against an installed library: cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.25)
project(unity_examples C)

find_package(unity REQUIRED)

foreach(example from_memory run_layer translate)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE unity::unity)
endforeach()
