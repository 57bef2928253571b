"""The AFM half in the workspace: structures, movies and stacks, with their decisions and results."""
