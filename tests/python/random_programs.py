"""Seeded random programs, each with a twin in PyTorch that shares nothing with Ricci."""

import random

import torch

UNARY = {
    "sin({})": torch.sin,
    "tanh({})": torch.tanh,
    "sigmoid({})": torch.sigmoid,
    "erf({})": torch.erf,
    "abs({})": torch.abs,
    "(-{})": torch.neg,
    "clamp({}, -0.5, 0.25)": lambda x: x.clamp(-0.5, 0.25),
    "exp(cos({}))": lambda x: x.cos().exp(),
    "log(2 + sin({}))": lambda x: (2 + x.sin()).log(),
    "rsqrt(1 + pow({}, 2))": lambda x: (1 + x**2).rsqrt(),
}
BINARY = {
    "({} + {})": torch.add,
    "({} - {})": torch.sub,
    "({} * {})": torch.mul,
    "({} * {} * 0.3)": lambda x, y: x * y * 0.3,
    "({} / (2 + cos({})))": lambda x, y: x / (2 + y.cos()),
    "max({}, {})": torch.maximum,
    "fmin({}, {})": torch.fmin,
    "({0} > 0.1 ? {0} : {1})": lambda x, y: torch.where(x > 0.1, x, y),
}
# Each is the same text in Python, but for `/`.
SUBSCRIPTS = ["{0}"] * 6 + [
    "{0} + {1}",
    "2 * {0} + {1} - 1",
    "{0} - {1} + 1",
    "{0} / 2",
    "({0} + {1}) % 3",
    "1",
    "Id[{0}]",
]
REDUCTIONS = {"+=": torch.sum, "*=": torch.prod, "max=": torch.amax, "min=": torch.amin, "logsumexp=": torch.logsumexp}
MERGES = {"+=": "sum", "*=": "prod", "max=": "amax", "min=": "amin"}
LARGEST = 5


class RandomProgram:
    """`source` takes `inputs` and then `ids`. `result` is what PyTorch's autograd makes of the same steps."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        generator = torch.Generator().manual_seed(seed)
        shapes = [self.shape() for _ in range(3)]
        self.inputs = [torch.randn(s, dtype=torch.float64, generator=generator).requires_grad_() for s in shapes]
        self.ids = torch.randint(2, (LARGEST,), generator=generator)
        self.tensors = {f"X{number}": tensor for number, tensor in enumerate(self.inputs)}
        self.lines = []
        for number in range(self.random.randint(1, 3)):
            self.define(last := f"T{number}")
            if self.random.random() < 0.4:
                self.update(last)
        self.result = self.tensors[last]
        inputs = ", ".join(f"double({','.join(map(str, shape))}) X{number}" for number, shape in enumerate(shapes))
        self.source = f"def f({inputs}, int64({LARGEST}) Id) -> {last} {{\n" + "\n".join(self.lines) + "\n}"

    def shape(self):
        return [self.random.randint(2, LARGEST) for _ in range(self.random.randint(1, 2))]

    def statement(self, target, operator, extents):
        """Adds a statement over these extents, and returns its right side at every point."""
        self.grid = dict(zip("ijkl", torch.meshgrid(*map(torch.arange, extents), indexing="ij"), strict=False))
        text, value = self.expression(self.random.randint(1, 3))
        if operator.startswith("*="):  # A huge product would leave no digits for a later sine.
            text, value = f"cos({text})", value.cos()
        ranges = ", ".join(f"{index} in 0:{extent}" for index, extent in zip(self.grid, extents, strict=False))
        self.lines.append(f"  {target} {operator} {text} where {ranges}")
        return value

    def define(self, name):
        shape = self.shape()
        target = f"{name}({','.join('ij'[: len(shape)])})"
        if self.random.random() < 0.3:
            self.tensors[name] = self.statement(target, "=", shape)
            return
        operator = self.random.choice(["+=", "+=", *REDUCTIONS])
        values = self.statement(target, f"{operator}!", shape + self.shape())
        self.tensors[name] = REDUCTIONS[operator](values.flatten(len(shape)), -1)

    def update(self, name):
        old = self.tensors[name]
        rest = ",j" * (old.ndim - 1)
        if self.random.random() < 0.5:
            self.tensors[name] = torch.cat([old[:1], self.statement(f"{name}(i+1{rest})", "=", old[1:].shape)])
            return
        operator = self.random.choice(list(MERGES))
        values = self.statement(f"{name}(Id(i){rest})", operator, [LARGEST, *old.shape[1:]])
        if operator == "*=":  # The gradient of scatter_reduce's product has no second derivative at repeated zeros.
            for row, value in zip(self.ids, values, strict=True):
                old = old.index_put((row,), old[row] * value)
            self.tensors[name] = old
        else:
            self.tensors[name] = old.scatter_reduce(0, self.ids[self.grid["i"]], values, MERGES[operator])

    def expression(self, depth):
        if depth == 0:
            return self.read()
        table, count = (UNARY, 1) if self.random.random() < 0.35 else (BINARY, 2)
        form = self.random.choice(list(table))
        texts, values = zip(*(self.expression(self.random.randrange(depth)) for _ in range(count)), strict=True)
        return form.format(*texts), table[form](*values)

    def read(self):
        name = self.random.choice([*self.tensors, list(self.tensors)[-1]])
        tensor = self.tensors[name]
        texts = [
            self.random.choice(SUBSCRIPTS).format(*self.random.choices(list(self.grid), k=2)) for _ in tensor.shape
        ]
        zeros = torch.zeros_like(self.grid["i"])
        positions = [zeros + eval(text.replace("/", "//"), {"Id": self.ids}, self.grid) for text in texts]
        nearest = tuple(position.clamp(0, size - 1) for position, size in zip(positions, tensor.shape, strict=True))
        inside = (torch.stack(nearest) == torch.stack(positions)).all(0)
        text = f"{name}({', '.join(texts)})".replace("[", "(").replace("]", ")")
        return text if inside.all() else f"pad({text}, 0.75)", torch.where(inside, tensor[nearest], 0.75)
