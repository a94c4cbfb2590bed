"""Export to ONNX."""

from rushlight.onnx._export import export_onnx
from rushlight.onnx._values import ExportError

__all__ = ["ExportError", "export_onnx"]
