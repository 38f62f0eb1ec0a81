"""Deep Potential models on the GPU and the CPU. See `dpforce.infer` and `dpforce.calculator`."""
