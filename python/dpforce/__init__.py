"""Deep Potential models on the GPU and the CPU."""
