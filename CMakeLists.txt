cmake_minimum_required(VERSION 4.4)
project(ricci VERSION 0.1.0 LANGUAGES CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "Ricci needs GCC 16, but ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}: name one in CXX")
endif()

option(RICCI_PYTHON "Build the Python module" ON)
option(RICCI_TESTS "Build the tests" ON)
option(RICCI_FUZZ "Build the parsers' fuzzers, and all else under ASan and UBSan; needs clang" OFF)
option(RICCI_PRECOMPILE "Precompile the standard headers" OFF)

string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off
                    $<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)

if(RICCI_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

include(cmake/dependencies.cmake)
include(cmake/precompile.cmake)

# Each folder of src/ is a library that depends only on those before it.
set(layers base index language graph schedule lower simulate emit search runtime engine dispatch)
set(below ricci_dependencies)
foreach(layer IN LISTS layers)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${layer}/*.cpp)
  if(layer STREQUAL "base" AND CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
    list(TRANSFORM sources REPLACE "src/base/parallel" "tests/support/plain_threads")
  endif()
  if(sources)
    add_library(ricci_${layer} STATIC ${sources})
    target_link_libraries(ricci_${layer} PUBLIC ${below})
    precompile(ricci_${layer} precompiled.h)
    list(APPEND objects $<TARGET_OBJECTS:ricci_${layer}>)
    set(below ricci_${layer})
  endif()
endforeach()

# GCC takes a reference to a lasting operator for one into the temporaries that described it.
set_source_files_properties(src/dispatch/standard/ops.cpp PROPERTIES COMPILE_OPTIONS
                            $<$<CXX_COMPILER_ID:GNU>:-Wno-dangling-reference>)

# The tuner runs candidates in this program, which it looks for beside the file that holds the layers.
add_executable(ricci-worker src/worker/main.cpp)
target_link_libraries(ricci-worker PRIVATE ricci_engine)
set_target_properties(ricci-worker PROPERTIES POSITION_INDEPENDENT_CODE OFF)

include(cmake/install.cmake)

if(RICCI_PYTHON)
  add_subdirectory(python)
endif()

if(RICCI_FUZZ)
  add_subdirectory(tests/fuzz)
endif()

if(RICCI_TESTS)
  set(CMAKE_POSITION_INDEPENDENT_CODE OFF)  # Only the layers go into shared libraries.
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
endif()
