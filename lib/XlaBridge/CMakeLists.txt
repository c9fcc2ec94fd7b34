add_library(snug_xla MODULE XlaBridge.c)
set_target_properties(snug_xla PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/snug)
target_compile_options(snug_xla PRIVATE -Wall)
target_link_libraries(snug_xla PRIVATE ${CMAKE_DL_LIBS} m)
