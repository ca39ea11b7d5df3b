"""Lesson 3: train a PyTorch model with a layer of your own. Ricci derives the backward pass from the formula."""

import torch

import ricci

radial = ricci.define("""
def radial(float(B,D) X, float(K,D) Centre, float(K) Width) -> (Y) {
  Sq(b,k) +=! (X(b,d) - Centre(k,d)) * (X(b,d) - Centre(k,d))
  Y(b,k) = exp(-Sq(b,k) * Width(k) * Width(k))
}""").radial


class Radial(torch.nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.centre = torch.nn.Parameter(torch.randn(outputs, inputs))
        self.width = torch.nn.Parameter(torch.ones(outputs))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return radial(x, self.centre, self.width)


torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
x = torch.randn(512, 2, device=device)
wanted = torch.sin(2 * x[:, :1]) * torch.cos(x[:, 1:])

model = torch.nn.Sequential(Radial(2, 32), torch.nn.Linear(32, 1)).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
for step in range(201):
    optimizer.zero_grad()
    loss = torch.nn.functional.mse_loss(model(x), wanted)
    loss.backward()
    optimizer.step()
    if step % 50 == 0:
        print(f"step {step}: loss {loss.item():.4f}")
assert loss.item() < 0.01
