execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)
find_path(XLA_HEADERS xla/ffi/api/ffi.h HINTS ${python_folders} PATH_SUFFIXES jaxlib/include REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS binding/*.cpp)
nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_core PRIVATE ${below})
target_include_directories(_core SYSTEM PRIVATE ${XLA_HEADERS})
target_compile_definitions(_core PRIVATE RICCI_VERSION="${PROJECT_VERSION}")

# Outside a wheel, the module joins the Python source, so that this folder can be put on PYTHONPATH.
if(SKBUILD)
  set(package ${CMAKE_CURRENT_BINARY_DIR})
  install(TARGETS _core LIBRARY DESTINATION ricci COMPONENT python)
  install(TARGETS ricci-worker DESTINATION ricci COMPONENT python)
  install(FILES ${package}/_core.pyi DESTINATION ricci COMPONENT python)
else()
  set(package ${CMAKE_CURRENT_SOURCE_DIR}/ricci)
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
endif()
nanobind_add_stub(ricci_python MODULE _core OUTPUT ${package}/_core.pyi PYTHON_PATH ${package} DEPENDS _core
                  INCLUDE_PRIVATE)
add_custom_command(OUTPUT ${package}/ricci-worker DEPENDS ricci-worker
                   COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:ricci-worker> ${package})
add_custom_target(ricci_python_worker DEPENDS ${package}/ricci-worker)
add_dependencies(ricci_python ricci_python_worker)
