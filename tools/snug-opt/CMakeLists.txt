add_executable(snug-opt snug-opt.cpp)
target_link_libraries(snug-opt PRIVATE SnugImport SnugPlanner SnugTransforms SnugInterpreter)
