"""For each source of packages: how to resolve a request, and how to lay the files down."""
