snug_add_library(Interpreter DEPENDS SnugGraph)
