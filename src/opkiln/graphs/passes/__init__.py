"""Cut, freeze, simplify and rewrite a graph until its runtime can run it."""
