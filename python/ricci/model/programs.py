"""Random programs from the families that users write, at sizes that take microseconds."""

import math
import random
from collections.abc import Callable

from ricci.model.draft import Draft, Program

SMALL, MEDIUM, LONG = (4, 64), (16, 512), (64, 16384)
FLOATS = ("float32",) * 7 + ("float64",)
HALVES = ("bfloat16", "bfloat16", "float16")


def _bend(p: Draft, x: str, probability: float = 1) -> str:
    bends = "fmax(@, 0.1)", "tanh(@)", "sigmoid(@)", "exp(-@)", "(@ * @)", "rsqrt(abs(@) + 1)", "abs(@)", "(@ - 1)"
    return p.pick(*bends).replace("@", x) if p.chance(probability) else x


def _combine(p: Draft, a: str, b: str, odds_of_product: float) -> tuple[str, str]:
    """A reduction, and its term."""
    if p.chance(odds_of_product):
        return "+=!", f"{a} * {b}"
    term = p.pick(f"({a} + {b})", f"abs({a} - {b})", f"({a} - {b}) * ({a} - {b})", f"min({a}, {b})")
    return p.pick("+=!", "+=!", "+=!", "max=!", "min=!", "logsumexp=!"), _bend(p, f"({term})", 0.3)


def _finish(p: Draft, axes: str, value: str) -> None:
    """Every result is scaled, so that no program is one that the model is judged on."""
    if p.chance(0.3):
        value = f"({value} + {p.read(p.pick(axes, axes[-1]))})"
    p.let(axes, "=", f"0.75 * {_bend(p, value, 0.3)}", is_result=True)


def contraction(p: Draft) -> None:
    is_batched = p.chance(0.35)
    b = "b" if is_batched else ""
    side = (8, 1024) if is_batched else (8, 16384)
    p.axes(b=(2, 1024), m=(1, 128) if p.chance(0.15) else side, n=side, k=side)
    left, right = p.read(b + p.shuffled("mk", 0.3)), p.read(b + p.shuffled("nk", 0.7))
    value = p.let(b + "mn", *_combine(p, left, right, 0.5 if p.dtype in FLOATS else 1))
    if p.chance(0.15):
        gate = p.let(b + "mn", "+=!", f"{left} * {p.read(b + 'nk')}")
        value = f"({_bend(p, gate)} * {value})"
    if p.chance(0.25):
        _finish(p, b + "m", p.let(b + "m", p.pick("+=!", "max=!", "logsumexp=!"), _bend(p, value, 0.4)))
    else:
        _finish(p, b + "mn", value)


def pairwise(p: Draft) -> None:
    p.axes(i=(256, 1 << 17), j=(64, 1 << 16), d=(2, 16), e=(1, 8))
    gap = f"({p.read('id')} - {p.read('jd')})"
    weight = p.let("ij", "=", _bend(p, p.let("ij", "+=!", p.pick(f"{gap} * {gap}", f"abs{gap}")), 0.8))
    axes, operator, term = p.dice.choice(
        [("ie", "+=!", f"{weight} * @"), ("id", "+=!", f"{weight} * {gap}"), ("i", "", weight), ("i", "", weight)]
    )
    term = term.replace("@", p.read("je")) if "@" in term else term
    _finish(p, axes, p.let(axes, operator or p.pick("+=!", "max=!", "min=!", "logsumexp=!"), term))


def _window(p: Draft, layout: str, taps: dict[str, str], stride: int) -> str:
    """A read of a new input that slides along the keys of `taps`."""
    is_padded = stride == 1 and p.chance(0.5)
    step, start = f"{stride} * " if stride > 1 else "", " - 1" if is_padded else ""
    subscripts = [f"{step}{axis} + {taps[axis]}{start}" if axis in taps else axis for axis in layout]
    read = f"{p.input(layout)}({','.join(subscripts)})"
    return f"pad({read}, 0)" if is_padded else read


def _slide(p: Draft) -> tuple[str, str, dict[str, str]]:
    """Spatial axes, and the axes of a window over them."""
    rank = p.dice.choice([1, 2, 2, 2, 2, 3])
    side, width = [(64, 8192), (8, 256), (8, 64)][rank - 1], p.dice.choice([2, 3, 3, 3, 5, 7][: 7 - rank])
    space, window = "zyx"[-rank:], "qrs"[-rank:]
    p.axes(**dict.fromkeys(space, side), **dict.fromkeys(window, (width, width)))
    return space, window, dict(zip(space, window, strict=True))


def _within(read: str, space: str) -> str:
    return " where " + ", ".join(f"{axis} in 0:{axis.upper()}" for axis in space) if "pad" in read else ""


def convolution(p: Draft) -> None:
    space, window, taps = _slide(p)
    is_dense = p.dtype in HALVES and p.chance(0.8)
    g = "" if is_dense or p.chance(0.4) else "g"
    c, f = ("", "") if g and p.chance(0.4) else ("c", "f")
    channels = (32, 256) if is_dense else (2, 64)
    p.axes(n=(1, 64), g=(2, 128), c=channels, f=channels)
    last = is_dense or p.chance(0.35)
    image = _window(p, f"n{space}{g}{c}" if last else f"n{g}{c}{space}", taps, p.dice.choice([1, 1, 1, 2]))
    weight = p.read(f"{f}{window}{g}{c}" if last else f"{g}{f}{c}{window}")
    operator, term = _combine(p, image, weight, 1 if is_dense else 0.8)
    axes = f"n{space}{g}{f}" if last else f"n{g}{f}{space}"
    _finish(p, axes, p.let(axes, operator, term + _within(image, space)))


def neighbourhood(p: Draft) -> None:
    """Each position compares itself with its neighbours, or has weights of its own for them."""
    space, window, taps = _slide(p)
    p.axes(n=(1, 32), c=(3, 96))
    layout = p.pick(f"nc{space}", f"n{space}c")
    scores = f"n{window}{space}" if layout[1] == "c" else f"n{space}{window}"

    def neighbour() -> str:
        subscripts = ",".join(f"{axis} + {taps[axis]} - 1" if axis in taps else axis for axis in layout)
        return f"pad({p.input(layout)}({subscripts}), 0)"

    if p.chance(0.35):
        weight = p.read(scores)
    else:
        operator, term = _combine(p, p.read(layout), neighbour(), 0.7)
        ranges = ", ".join(f"{axis} in 0:{p.ranges[axis][0]}" for axis in window)
        weight = p.let(scores, operator, f"{term} where {ranges}")
        if p.chance(0.5):
            _finish(p, scores, weight)
            return
        weight = p.let(scores, "=", _bend(p, weight))
    _finish(p, layout, p.let(layout, "+=!", f"{weight} * {neighbour()}"))


def stencils(p: Draft) -> None:
    axes = p.pick("yx", "yx", "cyx", "zyx")
    p.axes(c=(2, 32), z=(24, 256), y=(48, 4096), x=(48, 4096))
    names = [p.input(axes)]

    def tap(name: str, shifts: dict[str, str]) -> str:
        return f"{name}({','.join(axis + shifts.get(axis, '') for axis in axes)})"

    for _ in range(p.dice.choice([1, 1, 2, 2, 3, 4])):
        width = p.dice.choice([3, 3, 3, 5, 7])
        if p.chance(0.5):
            p.axes(r=(width, width), s=(width, width))
            term = tap(names[-1], {"y": " + r", "x": " + s"})
            term = _bend(p, f"({term} - {tap(names[-1], {})})") if p.chance(0.3) else term
            value = p.let(axes, p.pick("+=!", "+=!", "max=!"), f"{term} where r in 0:{width}, s in 0:{width}")
        else:
            taps = [
                tap(p.pick(*names[-2:]), {axis: f" + {p.dice.randrange(width)}" for axis in axes.lstrip("c")})
                for _ in range(p.dice.randint(2, 8))
            ]
            value = p.let(axes, "=", _bend(p, f"({' + '.join(taps)})", 0.3))
        names.append(value.partition("(")[0])
    p.let(axes, "=", f"0.75 * {value}", is_result=True)


def rows(p: Draft) -> None:
    """Statistics of rows or columns, which may then be applied to them."""
    p.axes(r=(8, 1 << 20), c=(16, 1 << 18), d=SMALL)
    axes, kept = p.dice.choice([("rc", "r")] * 5 + [("rdc", "r"), ("rdc", "d"), ("cr", "r"), ("dcr", "dr")])
    x = p.read(axes)
    if p.chance(0.25):
        x = p.let(axes, "=", f"{x} {p.pick('+', '*')} {p.read(axes)}", is_result=p.chance(0.5))
    if p.chance(0.35):
        shifted = f"exp({x} - {p.let(kept, 'max=!', x)})"
        statistic = p.let(kept, "+=!", shifted)
        applied = f"({shifted} / {statistic})"
    else:
        mean = p.let(kept, "+=!", f"{x} / C") if p.chance(0.5) else ""
        centred = f"({x} - {mean})" if mean else x
        statistic = p.let(kept, "+=!", f"{centred} * {centred}" if mean else _bend(p, x, 0.7))
        applied = f"({centred} * rsqrt({statistic} + 1))"
    _finish(p, *((axes, applied) if p.chance(0.65) else (kept, statistic)))


def elementwise(p: Draft) -> None:
    axes = "abcd"[: p.dice.randint(1, 4)]
    p.axes(**{axis: p.dice.choice([SMALL, MEDIUM, LONG]) for axis in axes[1:]}, a=(2, 1 << (30 - 5 * len(axes))))
    value = p.read(p.shuffled(axes, 0.5))
    for _ in range(p.dice.randint(0, 3)):
        some = "".join(axis for axis in axes if p.chance(0.8)) or axes
        value = f"({_bend(p, value, 0.3)} {p.pick('+', '*')} {p.read(some)})"
    _finish(p, axes, value)


def attention(p: Draft) -> None:
    depth = (32, 128) if p.dtype in HALVES else (8, 64)
    p.axes(b=(1, 64), h=(1, 32), i=(1, 16) if p.chance(0.2) else (64, 4096), j=(64, 8192), d=depth)
    is_masked = p.chance(0.3)
    keys = p.input("bhid" if is_masked else "bhjd")
    score = p.let("bhij", "+=!", f"{p.read('bhid')} * {keys}(b,h,j,d)")
    bias = f" + {p.read(p.pick('hij', 'bj'))}" if not is_masked and p.chance(0.3) else ""
    score = _bend(p, f"({score} / 8{bias})", 0.2)
    if is_masked:
        p.ranges["j"] = p.ranges["i"] = (128, 4096)
    score = p.let("bhij", "=", f"j <= i ? {score} : -inf" if is_masked else score)
    values = f"{p.input('bhid' if is_masked else 'bhjd')}(b,h,j,d)"
    if is_masked or p.chance(0.7):
        share = p.let("bhij", "=", f"exp({score} - {p.let('bhi', 'max=!', score)})")
        total = p.let("bhi", "+=!", share)
        mixed = p.let("bhid", "+=!", f"{share} * {values}")
        _finish(p, "bhid", f"({mixed} / {total})")
    else:
        _finish(p, "bhid", p.let("bhid", "+=!", f"{p.let('bhij', '=', _bend(p, score))} * {values}"))


def layers(p: Draft) -> None:
    is_wide = p.chance(0.3)
    p.axes(b=(16, 2048) if is_wide or p.dtype in FLOATS else (256, 1 << 19))
    p.axes(**dict.fromkeys("ijkl", (32, 2048) if is_wide else (8, 128)))
    p.ranges["l"] = (2, 128)
    value, before = p.read("bi"), "i"
    for axis in "jkl"[: p.dice.randint(2, 3)]:
        total = p.let("b" + axis, "+=!", f"{value} * {p.read(p.shuffled(axis + before, 0.3))}")
        bias = f" + {p.read(axis)}" if p.chance(0.5) else ""
        value, before = p.let("b" + axis, "=", _bend(p, f"({total}{bias})")), axis
    _finish(p, "b" + before, value)


def lookups(p: Draft) -> None:
    p.axes(n=(256, 1 << 21), e=(64, 1 << 20), k=(2, 64), d=(4, 256))
    table = p.input("nd")
    if p.chance(0.25):
        p.scatter("nd", f"{p.read('e', below='n')},d", f"0.75 * {table}({p.read('e', below='n')},d)")
        return
    row = f"{table}({p.read('ek', below='n')},d)"
    axes, other = p.dice.choice([("ed", "ek"), ("ed", "ed"), ("ek", "ed"), ("ed", "")])
    operator, term = _combine(p, row, p.read(other), 0.7) if other else (p.pick("+=!", "max=!"), row)
    _finish(p, axes, p.let(axes, operator, term))


def small_tensors(p: Draft) -> None:
    """A batch of small tensors, each multiplied along some of its axes."""
    axes = "ijk"[: p.dice.choice([1, 2, 2, 3])]
    size = (2, 32) if len(axes) < 3 else (3, 16)
    p.axes(e=(64, 1 << 21), **dict.fromkeys("ijkuvw", size))
    value = p.read("e" + axes)
    for old, new in list(zip(axes, "uvw", strict=False))[: p.dice.randint(1, 3)]:
        axes = axes.replace(old, new)
        value = p.let("e" + axes, "+=!", f"{value} * {p.read(p.pick('e', '') + p.shuffled(new + old, 0.5))}")
        if p.chance(0.3):
            value = p.let("e" + axes, "=", f"{value} * {p.read('e' + axes)}")
    _finish(p, "e" + axes, value)


# Each family, with its odds and the share of its programs that have 16-bit types.
FAMILIES: dict[Callable[[Draft], None], tuple[float, float]] = {
    contraction: (5, 0.4),
    pairwise: (1.5, 0),
    convolution: (3, 0.2),
    neighbourhood: (1.7, 0.05),
    stencils: (1.5, 0),
    rows: (2.5, 0.6),
    elementwise: (1, 0.5),
    attention: (1.7, 0.85),
    layers: (1.7, 0.45),
    lookups: (1, 0.15),
    small_tensors: (2, 0),
}


def generate(seed: int) -> Program:
    dice = random.Random(seed)
    (family,) = dice.choices(list(FAMILIES), [odds for odds, _ in FAMILIES.values()])
    draft = Draft(dice, dice.choice(HALVES if dice.random() < FAMILIES[family][1] else FLOATS))
    family(draft)
    low, high = (1e-7, 1e-5) if dice.random() < 0.25 else (1e-5, 1.5e-4)
    return draft.program(math.exp(dice.uniform(math.log(low), math.log(high))))
