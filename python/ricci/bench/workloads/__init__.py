"""The built-in workloads: each module has the shapes, costs and peer formulas of the `.tc` file beside it."""
