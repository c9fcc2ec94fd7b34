find_path(SNUG_CUDA_INCLUDE_DIR cuda.h HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES include)
if(NOT SNUG_CUDA_INCLUDE_DIR)
  message(WARNING "No cuda.h: the PTX emulator is left out, and its tests are skipped")
  add_test(NAME gpu COMMAND ${CMAKE_COMMAND} -E echo "skipped: needs the CUDA toolkit")
  set_tests_properties(gpu PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
  return()
endif()

# The emulator shares no code with the compiler that it checks.
file(GLOB sources CONFIGURE_DEPENDS emulator/*.cpp emulator/Driver/*.cpp)
add_library(PtxEmulator SHARED ${sources})
target_include_directories(PtxEmulator SYSTEM PRIVATE ${SNUG_CUDA_INCLUDE_DIR})
target_compile_options(PtxEmulator PRIVATE -Wall -ffp-contract=off -frounding-math)
target_link_libraries(PtxEmulator PRIVATE fmt::fmt Threads::Threads)
target_link_options(PtxEmulator PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/emulator/exports.map)
set_target_properties(PtxEmulator PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/emulator)

# Beside it lie stand-ins for the libraries that need NVIDIA's own driver.
function(add_stand_in source)
  add_library(Emulated${source} MODULE emulator/Libraries/${source}.cpp)
  target_include_directories(Emulated${source} SYSTEM PRIVATE ${SNUG_CUDA_INCLUDE_DIR})
  target_link_libraries(Emulated${source} PRIVATE PtxEmulator)
  foreach(name IN LISTS ARGN)
    add_custom_command(TARGET Emulated${source} POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink
                       $<TARGET_FILE:Emulated${source}> ${PROJECT_BINARY_DIR}/test/emulator/${name})
  endforeach()
endfunction()
add_stand_in(ForXla libcudart.so.13 libnvidia-ml.so.1)
add_stand_in(Cusolver libcusolver.so.12)
target_link_libraries(EmulatedCusolver PRIVATE lapack)
target_link_options(EmulatedCusolver PRIVATE LINKER:-soname,libcusolver.so.12)
add_stand_in(CublasLt libcublasLt.so.13)
target_link_libraries(EmulatedCublasLt PRIVATE blas)
target_link_options(EmulatedCublasLt PRIVATE LINKER:-soname,libcublasLt.so.13)
if(EXISTS ${SNUG_CUDA_INCLUDE_DIR}/cudnn.h)
  add_stand_in(Cudnn libcudnn.so.9)
  target_link_libraries(EmulatedCudnn PRIVATE blas)
  target_link_options(EmulatedCudnn PRIVATE LINKER:-soname,libcudnn.so.9)
endif()

# A toolkit for XLA, whose assembler leaves PTX as it is.
configure_file(emulator/Libraries/ptxas ${PROJECT_BINARY_DIR}/test/emulator/toolkit/bin/ptxas COPYONLY)
file(CREATE_LINK ${SNUG_CUDA_INCLUDE_DIR}/../nvvm ${PROJECT_BINARY_DIR}/test/emulator/toolkit/nvvm SYMBOLIC)

snug_add_pytest(gpu)
set_property(TEST gpu APPEND PROPERTY ENVIRONMENT "SNUG_EMULATOR_DIR=${PROJECT_BINARY_DIR}/test/emulator")
