# Cross-compiles for 32-bit ARM Linux with Debian's g++-arm-linux-gnueabihf.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR armv7l)
set(CMAKE_C_COMPILER arm-linux-gnueabihf-gcc)
set(CMAKE_CXX_COMPILER arm-linux-gnueabihf-g++)
# NEON, as on Android's armeabi-v7a. GCC would note at length how its calls differ from GCC 6's.
set(CMAKE_C_FLAGS_INIT -mfpu=neon)
set(CMAKE_CXX_FLAGS_INIT "-mfpu=neon -Wno-psabi")
# So that qemu needs no libraries.
set(CMAKE_EXE_LINKER_FLAGS_INIT -static)
