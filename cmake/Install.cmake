# Installing and packaging. Nothing that is installed names its prefix, so the tree can be moved.

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/loam)

install(TARGETS loam loam_static EXPORT loam-targets)
install(DIRECTORY include/loam TYPE INCLUDE)
install(EXPORT loam-targets NAMESPACE loam:: DESTINATION ${package_dir})
write_basic_package_version_file(loam-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/loam-config.cmake ${PROJECT_BINARY_DIR}/loam-config-version.cmake
        DESTINATION ${package_dir})

file(RELATIVE_PATH pc_to_include
     ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/loam.pc.in loam.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/loam.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(LOAM_DROP_IN)
  # Nothing searches this folder unasked, so the system's libgc is never replaced.
  set(folder ${CMAKE_INSTALL_LIBDIR}/loam)
  install(TARGETS ${LOAM_DROP_IN_TARGETS} EXPORT BDWgcTargets DESTINATION ${folder}
          INCLUDES DESTINATION ${folder}/include ${CMAKE_INSTALL_INCLUDEDIR})
  install(DIRECTORY include/libgc/ DESTINATION ${folder}/include)
  install(EXPORT BDWgcTargets NAMESPACE BDWgc:: DESTINATION ${folder}/cmake)
  write_basic_package_version_file(BDWgcConfigVersion.cmake VERSION ${LOAM_GC_VERSION}
                                   COMPATIBILITY AnyNewerVersion)
  install(FILES cmake/BDWgcConfig.cmake ${PROJECT_BINARY_DIR}/BDWgcConfigVersion.cmake
          DESTINATION ${folder}/cmake)
  loam_write_gc_pc(bdw-gc.pc "\${pcfiledir}/.." "\${libdir}/include"
                   "\${pcfiledir}/../${pc_to_include}")
  install(FILES ${PROJECT_BINARY_DIR}/bdw-gc.pc ${LOAM_DROP_IN_DIR}/pkgconfig/gc.pc
          DESTINATION ${folder}/pkgconfig)
endif()
if(LOAM_COMMAND)
  install(TARGETS loam_cli)
  install(TARGETS loam_preload LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/loam)
  install(FILES cli/loam.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB TGZ)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "The Loam project")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libs)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  include(CPack)
endif()
