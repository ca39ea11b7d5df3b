# Each folder here is one program.
find_package(GTest REQUIRED)
add_compile_options($<$<CONFIG:Release>:-O0>)  # They take far longer to optimise than to run.

add_custom_target(test_programs)
foreach(suite IN LISTS layers ITEMS random)
  file(GLOB sources CONFIGURE_DEPENDS ${suite}/*.cpp)
  if(NOT sources)
    continue()
  endif()
  add_executable(test_${suite} ${sources})
  set_target_properties(test_${suite} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_include_directories(test_${suite} PRIVATE .)
  target_link_libraries(test_${suite} PRIVATE $<TARGET_NAME_IF_EXISTS:ricci_${suite}> ${below} GTest::gmock
                        GTest::gtest_main)
  if(suite MATCHES "engine|dispatch")
    add_dependencies(test_${suite} ricci-worker)
  endif()
  precompile(test_${suite} precompiled_for_tests.h)
  add_test(NAME ${suite} COMMAND test_${suite} WORKING_DIRECTORY ${PROJECT_BINARY_DIR})
  set_tests_properties(${suite} PROPERTIES LABELS suite)
  add_dependencies(test_programs test_${suite})
endforeach()

set_property(SOURCE engine/stores_test.cpp PROPERTY COMPILE_DEFINITIONS RICCI_TESTS="${CMAKE_CURRENT_SOURCE_DIR}")
