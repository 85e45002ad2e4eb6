"""Users of values and symbols, and what a region takes from outside."""

from clearwing.analysis.uses import Uses
from tests.ir.sketch import Sketch


def test_a_loop():
    s = Sketch()
    n, m = s.size("n"), s.size("m")
    x, scale = s.array("x", n), s.scalar("scale")
    squared = s("multiply", scale, scale)
    (total,) = s.loop(m, lambda i, total: [s("add", s("multiply", total, squared), s.view(x, (), i))], scale)
    uses, loop = Uses(s.graph(total)), total.node
    (body,) = loop.regions

    assert uses.users(scale) == [squared.node, squared.node, loop]
    assert uses.only_user(squared) is body.nodes[0] and uses.only_user(scale) is None
    assert uses.users(body.results[1]) == [loop] and uses.is_result(total) and not uses.users(total)
    assert uses.symbol_users(m) == [loop] and uses.symbol_users(loop.op.index) == [body.nodes[1]]
    assert uses.free_values(body) == (squared, x, body.results[0]) and uses.free_symbols(body) == {n}
    assert uses.home(body.parameters[0]) is body and uses.owner(body) is loop
