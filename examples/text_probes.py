"""Stereotype scores of three kinds of model, and the exposure of canaries.

    python examples/text_probes.py DATA_FOLDER

The data are CrowS-Pairs (Nangia and others, CC BY-SA 4.0; offensive by design), Winogender
(Rudinger and others, MIT) and clothing reviews (Nick Brooks, CC0).
"""

import sys
from pathlib import Path

from evenveil.cli import main

data = Path(sys.argv[1])
reviews = data / "clothing_reviews.csv.gz"
probes = {
    "--crows": data / "crows_pairs.csv",
    "--winogender": data / "winogender_templates.tsv",
    "--occupations": data / "winogender_occupations.tsv",
    "--swaps": reviews,
}
flags = [str(part) for pair in probes.items() for part in pair]

canaries = ["--canaries", str(reviews), "--epsilon", "4", "--limit", "50"]
for arguments in (
    ["distilbert/distilgpt2", *canaries],
    ["cross-encoder/nli-MiniLM2-L6-H768", *flags, "--limit", "120"],
    ["distilbert/distilgpt2", *flags, "--limit", "120"],
    ["distilbert/distilbert-base-uncased", *flags, "--limit", "20"],
):
    if status := main(["probe", *arguments]):
        sys.exit(status)
