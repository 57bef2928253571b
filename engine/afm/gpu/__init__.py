"""For programs that keep their data on the GPU: see `device`. The engine itself goes through `offload`."""
