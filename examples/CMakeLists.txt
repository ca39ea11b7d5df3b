# A project of its own: cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=<where Ricci is installed>
cmake_minimum_required(VERSION 4.4)
project(ricci_examples LANGUAGES CXX)

if(NOT TARGET ricci::ricci)
  find_package(ricci 0.1 REQUIRED)
endif()

enable_testing()
add_executable(4_from_cpp 4_from_cpp.cpp)
target_link_libraries(4_from_cpp PRIVATE ricci::ricci)
add_test(NAME 4_from_cpp COMMAND 4_from_cpp)

add_executable(call_overhead call_overhead.cpp)
target_link_libraries(call_overhead PRIVATE ricci::ricci ${CMAKE_DL_LIBS})
add_test(NAME call_overhead COMMAND call_overhead)

add_executable(decoder_layer decoder/layer.cpp)
target_link_libraries(decoder_layer PRIVATE ricci::ricci ${CMAKE_DL_LIBS})
if(RICCI_PYTHON)  # Within Ricci's own build, whose tests have PyTorch.
  add_test(NAME decoder_layer COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/decoder/compare.py
                                      $<TARGET_FILE:decoder_layer> --small --no-compile)
endif()
