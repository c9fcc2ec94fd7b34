snug_add_library(Fusion DEPENDS SnugMemory)
