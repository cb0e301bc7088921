"""The queue on disk: task rows, the journal, and the files that follow from them."""
