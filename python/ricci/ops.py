"""The standard operators. Each one's `declaration` gives its operands."""

from ricci._core import standard_operators
from ricci._operator import Operator

_standard = {native.name: Operator(native) for native in standard_operators()}

add = _standard["add"]
mul = _standard["mul"]
cast = _standard["cast"]
cat = _standard["cat"]
relu = _standard["relu"]
gelu = _standard["gelu"]
silu = _standard["silu"]
swiglu = _standard["swiglu"]
softmax = _standard["softmax"]
causal_softmax = _standard["causal_softmax"]
layer_norm = _standard["layer_norm"]
rms_norm = _standard["rms_norm"]
add_rms_norm = _standard["add_rms_norm"]
cross_entropy = _standard["cross_entropy"]
rotary_embedding = _standard["rotary_embedding"]
embedding = _standard["embedding"]
reshape_and_cache = _standard["reshape_and_cache"]
gemm = _standard["gemm"]
linear = _standard["linear"]
conv2d = _standard["conv2d"]
attention = _standard["attention"]
