"""Each op written in stock TensorFlow ops, for portable and ONNX exports alone."""

import importlib
import pkgutil

from tf_graft.exporting.portable.stand_ins import refuse_native_ops, stock_form

__all__ = ["refuse_native_ops", "stock_form"]

# Each module registers its own forms.
for module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(module.name)
