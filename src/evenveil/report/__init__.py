"""Terminal, HTML and JSON views of a result. They read its JSON and nothing else."""
