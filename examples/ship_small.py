"""Train with 4-bit weights and a penalty on neurons, export, and remove the neurons that were switched off."""

from setwise import SetRegressor
from setwise.datasets import planted
from setwise.quantized import shrink

model = SetRegressor("deepsets", bits=4, sparsity=0.3, epochs=15).fit(planted("soft_max", 600))
model.model_.export("soft_max.onnx")
result = shrink("soft_max.onnx")
print(f"{result.neurons_before} neurons before, {result.neurons_after} after")
