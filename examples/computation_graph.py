"""The computation graph of a logistic loss, with each node's value and gradient.

Draws graph.png, which needs the extra `plot` and Graphviz's `dot`. A notebook shows `graph` inline.
"""

import rushlight as rl

x = rl.tensor([-2.0, 3.0])
w = rl.tensor([2.0, 1.0], requires_grad=True)
b = rl.tensor(0.5, requires_grad=True)
loss = -rl.sigmoid((w * x).sum() + b).log()  # the label is 1
loss.backward()
print(
    f"loss: {loss.item():.6f}, gradients: {w.grad[0].item():.6f} {w.grad[1].item():.6f} {b.grad.item():.6f}"
)

graph = rl.graph(loss, {"w": w, "b": b})
graph.render("graph", format="png", cleanup=True)
