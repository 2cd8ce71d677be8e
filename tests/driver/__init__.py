"""A stand-in for NVIDIA's driver, and a PyCUDA that is built against it."""
