import numpy
import pytest
import torch

import ricci

CASES = [
    ("bij,bjk->bik", (2, 3, 5), (2, 5, 7)),
    ("ij,jk", (3, 5), (5, 7)),
    ("ba", (3, 5)),
    ("aB", (3, 5)),
    ("ii", (5, 5)),
    ("iij->ji", (5, 5, 3)),
    ("i, j", (3,), (5,)),
    (",i", (), (5,)),
    ("...ij,...jk->...ik", (2, 1, 3, 5), (4, 5, 7)),
    ("i...,i...", (3, 5), (3, 2, 1)),
    ("ij,ij->i", (3, 1), (3, 5)),
    ("ij,jk,kl->il", (3, 5), (5, 7), (7, 2)),
    ("ij,jk", (3, 0), (0, 2)),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_it_agrees_with_numpy(case, device):
    subscripts, *shapes = case
    operands = [torch.randn(shape, dtype=torch.float64) for shape in shapes]
    found = ricci.einsum(subscripts, *(operand.to(device) for operand in operands))
    torch.testing.assert_close(found.cpu(), torch.tensor(numpy.einsum(subscripts, *operands)))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64", "float16"])
def test_it_keeps_the_type_of_its_operands(dtype):
    a = (numpy.arange(12).reshape(3, 4) // 4 * 9).astype(dtype)
    numpy.testing.assert_array_equal(ricci.einsum("ij,kj", a, a), numpy.einsum("ij,kj", a, a), strict=True)


def test_it_takes_numbers_and_out():
    out = numpy.full(3, 9, "float32")
    assert ricci.einsum("i,->i", numpy.ones(3, "float32"), 0.5, out=out) is out
    assert out.tolist() == [0.5] * 3


def test_it_has_gradients_inside_torch_compile():
    a, b = torch.randn(3, 5, requires_grad=True), torch.randn(5, 7)
    compiled = torch.compile(lambda a, b: ricci.einsum("ij,jk", a, b).sum(), fullgraph=True, backend="aot_eager")
    compiled(a, b).backward()
    torch.testing.assert_close(a.grad, b.sum(1).expand(3, 5))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("ij,jk", numpy.ones((2, 3)), numpy.ones((4, 2))), "Size_j is 3 in Operand0 but 4 in Operand1"),
        (("ij->k", numpy.ones((2, 3))), "subscript k of the result"),
        (("ijk", numpy.ones((2, 3))), "operand 0 has rank 2 but 3 subscript"),
        (("i", [1, 2]), "but is a list"),
        ((numpy.ones(2), [0]), "the first argument of einsum is its subscripts"),
    ],
)
def test_mistakes_are_refused(arguments, message):
    with pytest.raises(ricci.Error, match=message):
        ricci.einsum(*arguments)
