"""A package, so that it wins over the stray `tests` package that a dependency of Chainlit installs."""
