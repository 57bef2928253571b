"""Data that stay on the GPU. Programs use `device`; the engine itself comes here through `offload`."""
