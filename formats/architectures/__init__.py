"""One declaration per architecture: a config, and a function from it to a `Model` of no tensors."""
