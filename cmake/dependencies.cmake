# Gives the target ricci_dependencies, with everything that the layers use.
find_package(fmt REQUIRED)
find_package(SQLite3 3.37 REQUIRED)
find_package(Threads REQUIRED)
find_package(TBB 2021.6 REQUIRED)

# These headers come with Python packages (see pyproject.toml). Set a variable to take them from elsewhere.
find_package(Python 3.11 COMPONENTS Interpreter OPTIONAL_COMPONENTS Development.Module Development.SABIModule)
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import sys; print(*sys.path[1:], sep=';', end='')"
                  OUTPUT_VARIABLE python_folders)
endif()
find_path(DLPACK_HEADERS dlpack/dlpack.h HINTS ${python_folders} PATH_SUFFIXES tvm_ffi/include REQUIRED)
find_path(CUDA_HEADERS cuda.h HINTS ${python_folders} PATHS /usr/local/cuda/include
          PATH_SUFFIXES nvidia/cu13/include REQUIRED)

add_library(ricci_dependencies INTERFACE)
target_include_directories(ricci_dependencies INTERFACE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_include_directories(ricci_dependencies SYSTEM INTERFACE ${DLPACK_HEADERS} ${CUDA_HEADERS})
target_link_libraries(ricci_dependencies INTERFACE fmt::fmt SQLite3::SQLite3 Threads::Threads TBB::tbb
                      ${CMAKE_DL_LIBS})
