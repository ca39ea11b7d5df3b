"""Checks layer.cpp's decoder layer against PyTorch's, and times it beside PyTorch eager and torch.compile."""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch.nn.functional import linear, rms_norm, scaled_dot_product_attention, silu

Tensors = dict[str, torch.Tensor]
ERROR_LIMIT = 1e-2  # By relative norm, against float32.


class Sizes(NamedTuple):
    context: int
    heads: int
    key_heads: int
    depth: int
    hidden: int


LLAMA_3_8B = Sizes(2048, 32, 8, 128, 14336)
SMALL = Sizes(12, 4, 2, 8, 48)


def draw(sizes: Sizes, device: str) -> Tensors:
    context, heads, key_heads, depth, hidden = sizes
    width = heads * depth
    normal = partial(torch.randn, dtype=torch.bfloat16, device=device)
    matrices = {
        "w_qkv": ((heads + 2 * key_heads) * depth, width),
        "w_out": (width, width),
        "w_gate_up": (2 * hidden, width),
        "w_down": (width, hidden),
    }
    angles = torch.arange(context)[:, None] * 500_000 ** (-torch.arange(0, depth, 2) / depth)
    return {
        **{name: normal(shape) * shape[1] ** -0.5 for name, shape in matrices.items()},
        **{name: 1 + 0.1 * normal(width) for name in ("gain1", "gain2")},
        **{name: normal(context, key_heads, depth) for name in ("key_cache", "value_cache")},
        "cos": angles.cos().to(device),
        "sin": angles.sin().to(device),
    }


def layer(t: Tensors, sizes: Sizes) -> torch.Tensor:
    x, positions = t["x"], t["positions"]
    qkv = linear(rms_norm(x, x.shape[1:], t["gain1"], 1e-5), t["w_qkv"]).unflatten(1, (-1, sizes.depth))
    first, second = qkv[:, : -sizes.key_heads].chunk(2, -1)
    cos, sin = t["cos"][positions, None], t["sin"][positions, None]
    turned = torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)
    t["key_cache"][positions] = turned[:, sizes.heads :]
    t["value_cache"][positions] = qkv[:, -sizes.key_heads :]
    by_head = [each.transpose(0, 1)[None] for each in (turned[:, : sizes.heads], t["key_cache"], t["value_cache"])]
    mixed = scaled_dot_product_attention(*by_head, is_causal=len(x) > 1, enable_gqa=True)
    x = x + linear(mixed[0].transpose(0, 1).flatten(1), t["w_out"])
    gate, up = linear(rms_norm(x, x.shape[1:], t["gain2"], 1e-5), t["w_gate_up"]).chunk(2, -1)
    return torch.addmm(x, silu(gate) * up, t["w_down"].T)


def microseconds(run: Callable[[], object], wait: Callable[[], None]) -> float:
    """As in layer.cpp: the median of 7 batches of 10 runs."""
    times = []
    for _ in range(7):
        wait()
        start = time.perf_counter()
        for _ in range(10):
            run()
        wait()
        times.append(1e6 * (time.perf_counter() - start) / 10)
    return statistics.median(times)


def times_of(run: Callable[[], object], device: str) -> list[float]:
    if device == "cpu":
        return [microseconds(run, lambda: None)]
    plain, graph = microseconds(run, torch.cuda.synchronize), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run()
    return [plain, microseconds(graph.replay, torch.cuda.synchronize)]


def save(tensors: Tensors, folder: Path) -> None:
    for name, tensor in tensors.items():
        tensor.cpu().view(torch.uint8).numpy().tofile(folder / name)


def report(name: str, result: torch.Tensor, expected: torch.Tensor, times: list[float]) -> float:
    error = float((result.to(expected) - expected).norm() / expected.norm())
    print(f"{name:16}{error:10.1e}" + "".join(f"{each:12.1f}" for each in times), flush=True)
    return error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="decoder_layer, as built from layer.cpp")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--small", action="store_true", help="a tiny layer in place of Llama 3 8B's")
    parser.add_argument("--tune", type=float, default=0, metavar="SECONDS", help="for each operator")
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out")
    options = parser.parse_args()
    sizes, device = SMALL if options.small else LLAMA_3_8B, options.device
    peers = {"PyTorch eager": layer} | (
        {} if options.no_compile else {"torch.compile": torch.compile(layer, dynamic=False)}
    )

    torch.manual_seed(0)
    weights = draw(sizes, device)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save(weights, folder)
        for tokens in (1, sizes.context):
            x = torch.randn(tokens, sizes.heads * sizes.depth, dtype=torch.bfloat16, device=device)
            inputs = {"x": x, "positions": torch.arange(sizes.context - tokens, sizes.context, device=device)}
            save(inputs, folder)
            tensors = {name: tensor.clone() for name, tensor in weights.items()} | inputs
            expected = layer({name: t.float() if t.is_floating_point() else t for name, t in tensors.items()}, sizes)

            title = f"{tokens} of {sizes.context} tokens"
            print(f"\n{title:21}error    plain us" + ("    graph us" if device == "cuda" else ""), flush=True)
            command = [options.program.absolute(), folder, device, *map(str, [tokens, *sizes, options.tune])]
            printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
            result = torch.frombuffer(bytearray((folder / "y").read_bytes()), dtype=torch.bfloat16).view(x.shape)
            if not report("Ricci", result, expected, [float(word) for word in printed.split()]) <= ERROR_LIMIT:
                raise SystemExit("Ricci's result is wrong")
            for peer, function in peers.items():
                run = partial(function, tensors, sizes)
                report(peer, run(), expected, times_of(run, device))


if __name__ == "__main__":
    main()
