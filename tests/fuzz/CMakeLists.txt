# One libFuzzer program for each parser, with only the layers that it needs.
function(add_fuzzer name layer)
  add_executable(fuzz_${name} ${name}.cpp main.cpp ${ARGN})
  target_link_libraries(fuzz_${name} PRIVATE ricci_${layer} -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endfunction()

add_custom_target(fuzzers)
add_fuzzer(program graph)
add_fuzzer(schedule schedule)
add_fuzzer(einsum language)
add_fuzzer(signature base ${PROJECT_SOURCE_DIR}/src/dispatch/raw/signature.cpp)
