# A project of its own: cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=<where Ricci is installed>
cmake_minimum_required(VERSION 3.25)
project(ricci_examples LANGUAGES CXX)

if(NOT TARGET ricci::ricci)
  find_package(ricci 0.1 REQUIRED)
endif()

enable_testing()
add_executable(4_from_cpp 4_from_cpp.cpp)
target_link_libraries(4_from_cpp PRIVATE ricci::ricci)
add_test(NAME 4_from_cpp COMMAND 4_from_cpp)
