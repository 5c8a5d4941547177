"""The networks and layers that are measured, and the means of writing them as ONNX."""
