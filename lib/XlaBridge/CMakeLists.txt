find_package(Python3 REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python3_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('jaxlib').submodule_search_locations[0])"
  OUTPUT_VARIABLE jaxlib OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT EXISTS ${jaxlib}/include/xla/ffi/api/c_api.h)
  message(WARNING "${Python3_EXECUTABLE} has no jaxlib, whose FFI header snug.jit needs. The rest of snug will work.")
  return()
endif()

add_library(snug_xla MODULE XlaBridge.c)
set_target_properties(snug_xla PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/snug INSTALL_RPATH "$ORIGIN")
target_compile_options(snug_xla PRIVATE -Wall)
target_link_libraries(snug_xla PRIVATE snug_host ${CMAKE_DL_LIBS} m)
target_include_directories(snug_xla SYSTEM PUBLIC ${jaxlib}/include)
