find_package(CLI11 REQUIRED)
snug_add_library(Driver DEPENDS SnugCompiler SnugInterpreter SnugRepro CLI11::CLI11)
set_source_files_properties(CommandLine.cpp PROPERTIES
  COMPILE_DEFINITIONS "SNUG_VERSION=\"${PROJECT_VERSION} (LLVM ${LLVM_PACKAGE_VERSION})\"")
