snug_add_library(Import DEPENDS SnugGraph SnugDialect)
