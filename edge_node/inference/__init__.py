"""The model folder, preprocessing and the back ends that run a model."""
