snug_add_library(Repro DEPENDS SnugCompiler)
