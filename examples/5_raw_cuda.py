"""Lesson 5: compile CUDA of your own, and launch it on any framework's tensors."""

import ricci

SOURCE = """
template <typename T>
__global__ void axpy(const T* x, T* y, T a, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) y[i] += a * x[i];
}"""

# With a target named, compiling needs no GPU.
module = ricci.CudaModule(SOURCE, exports=["axpy<float>"], target=None if ricci.gpu_count() else "cuda:sm_90")
axpy = module.get_kernel("axpy<float>")

# A signature is optional. One that disagrees with the kernel is refused.
try:
    module.get_kernel("axpy<float>", "const float*, float*, double, int")
except ricci.Error as error:
    print(error)

if ricci.gpu_count():
    import torch

    x, y = torch.ones(1000, device="cuda"), torch.ones(1000, device="cuda")
    axpy.launch([x, y, 2.0, 1000], (4, 1, 1), (256, 1, 1))  # Checked, then queued on PyTorch's current stream.
    assert y.tolist() == [3] * 1000
else:
    print("The kernel compiled. Launching it needs a GPU.")
