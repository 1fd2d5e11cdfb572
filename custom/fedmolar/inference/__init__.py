"""Using a trained model file: scoring new images, and exporting to ONNX."""
