"""Control flow: orders, dominators, loops, dataflow, path search and cloning."""
