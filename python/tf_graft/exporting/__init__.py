"""Writes SavedModels and ONNX files."""
