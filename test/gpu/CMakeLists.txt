find_path(SNUG_CUDA_INCLUDE_DIR cuda.h HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES include)
if(NOT SNUG_CUDA_INCLUDE_DIR)
  message(WARNING "No cuda.h: the PTX emulator is left out, and its tests are skipped")
  add_test(NAME gpu COMMAND ${CMAKE_COMMAND} -E echo "skipped: needs the CUDA toolkit")
  set_tests_properties(gpu PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
  return()
endif()

# The emulator shares no code with the compiler that it checks.
file(GLOB sources CONFIGURE_DEPENDS emulator/*.cpp)
add_library(PtxEmulator SHARED ${sources})
target_include_directories(PtxEmulator SYSTEM PRIVATE ${SNUG_CUDA_INCLUDE_DIR})
target_compile_options(PtxEmulator PRIVATE -Wall -ffp-contract=off -frounding-math)
target_link_libraries(PtxEmulator PRIVATE fmt::fmt Threads::Threads)
target_link_options(PtxEmulator PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/emulator/exports.map)
set_target_properties(PtxEmulator PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/emulator)

snug_add_pytest(gpu)
set_property(TEST gpu APPEND PROPERTY ENVIRONMENT "SNUG_EMULATOR_DIR=${PROJECT_BINARY_DIR}/test/emulator")
