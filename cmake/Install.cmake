# `cmake --install`, the Debian package and the wheel all lay the same files out under a prefix.
if(SKBUILD)
  set(prefix ${SKBUILD_DATA_DIR})
else()
  set(prefix .)
endif()

install(TARGETS snug DESTINATION ${prefix}/bin)
install(TARGETS snug_host DESTINATION ${prefix}/lib/snug)
if(TARGET snug_xla)
  install(TARGETS snug_xla DESTINATION ${prefix}/lib/snug)
endif()
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${prefix}/share/doc/snug RENAME copyright)

# The build folder has the same layout, so find_package works on it too.
include(CMakePackageConfigHelpers)
set(package ${PROJECT_BINARY_DIR}/lib/cmake/snug)
configure_file(${CMAKE_CURRENT_LIST_DIR}/snugConfig.cmake ${package}/snugConfig.cmake COPYONLY)
write_basic_package_version_file(${package}/snugConfigVersion.cmake COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
install(DIRECTORY ${package} DESTINATION ${prefix}/lib/cmake)

# Installs what `snug ARGN` prints, as share/`path`.
function(snug_install_printed path)
  set(file ${PROJECT_BINARY_DIR}/share/${path})
  cmake_path(GET path PARENT_PATH folder)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/${folder})
  install(CODE "execute_process(COMMAND \"$<TARGET_FILE:snug>\" ${ARGN} OUTPUT_FILE \"${file}\" COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES ${file} DESTINATION ${prefix}/share/${folder})
endfunction()
snug_install_printed(man/man1/snug.1 manual)
snug_install_printed(bash-completion/completions/snug "completion bash")
snug_install_printed(fish/vendor_completions.d/snug.fish "completion fish")

if(SKBUILD)
  # A wheel cannot ask for system packages, so it carries the one library that a Linux system may lack.
  get_target_property(fmt_library fmt::fmt LOCATION)
  string(REGEX MATCH "^[0-9]+" fmt_major ${fmt_VERSION})
  file(REAL_PATH ${fmt_library} fmt_library)
  install(FILES ${fmt_library} DESTINATION ${prefix}/lib/snug RENAME libfmt.so.${fmt_major})
  set_target_properties(snug PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/snug")
  return()
endif()

install(DIRECTORY ${PROJECT_SOURCE_DIR}/python/snug DESTINATION lib/python3/dist-packages PATTERN __pycache__ EXCLUDE)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION share/doc/snug OPTIONAL)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The snug developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Compiler for JAX and XLA modules that fits a memory budget")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Compiles HLO text or StableHLO ahead of time to a CPU library or to PTX that stays
inside a memory budget, and reports where the bytes go.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE zstd)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libopenblas0 | liblapack3")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "python3-numpy, nvidia-cuda-toolkit")
include(CPack)
