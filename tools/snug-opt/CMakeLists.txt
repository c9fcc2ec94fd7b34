find_package(CLI11 REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(snug-opt ${sources})
# It forces moves that only the planner's search makes otherwise.
target_include_directories(snug-opt PRIVATE ${PROJECT_SOURCE_DIR}/lib/Planner)
target_link_libraries(snug-opt PRIVATE SnugCompiler SnugInterpreter CLI11::CLI11)
