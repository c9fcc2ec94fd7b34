snug_add_library(Repro DEPENDS SnugImport SnugReport)
