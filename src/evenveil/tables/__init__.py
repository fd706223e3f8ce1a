"""Files and frames as tables, the fixed rules that clean a cell, and the schema."""
