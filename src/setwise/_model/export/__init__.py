"""A fitted model as one standard ONNX graph, preprocessing included. Importing this needs the ``onnx`` extra."""
