# The installed package is one shared library, so that its users need none of its dependencies' headers.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

add_library(ricci SHARED ${objects})
add_library(ricci::ricci ALIAS ricci)
target_link_libraries(ricci PRIVATE ricci_dependencies)
target_compile_features(ricci PUBLIC cxx_std_23)
set_target_properties(ricci PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

# The API is in terms of DLPack 1.x, which is newer than what distributions have.
set(dlpack_folder ${CMAKE_INSTALL_INCLUDEDIR}/ricci/third_party)
target_include_directories(ricci INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include;${DLPACK_HEADERS}>")
install(DIRECTORY include/ricci TYPE INCLUDE)
install(DIRECTORY ${DLPACK_HEADERS}/dlpack DESTINATION ${dlpack_folder})

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ricci)
install(TARGETS ricci EXPORT ricci INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} ${dlpack_folder})
add_dependencies(ricci ricci-worker)
install(TARGETS ricci-worker DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(EXPORT ricci NAMESPACE ricci:: FILE ricci-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(ricci-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/ricci-config-version.cmake DESTINATION ${package_folder})
