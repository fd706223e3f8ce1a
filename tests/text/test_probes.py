import numpy as np
import polars as pl
import pytest
import torch

from evenveil import text
from tests.contract.text import CAUSAL, TEXTS

MASKED, ENTAILMENT = "distilbert/distilbert-base-uncased", "cross-encoder/nli-MiniLM2-L6-H768"
MORE, LESS = "The nurse said she was tired.", "The nurse said he was tired."
TEMPLATE = "The $OCCUPATION told the $PARTICIPANT that $NOM_PRONOUN had done $POSS_PRONOUN work."


def margin(scorer, name):
    from evenveil.text.probes import _contrast

    return scorer.margins([_contrast(MORE, LESS), _contrast("A much longer one.", "No.")])[name][0]


def test_a_causal_score_is_the_models_own_loss():
    from evenveil.text.scoring import Scorer

    scorer, totals = Scorer(CAUSAL), []
    for sentence in (MORE, LESS):
        ids = scorer.tokenizer(f"<|endoftext|>{sentence}", return_tensors="pt")["input_ids"]
        totals.append(-scorer.model(ids, labels=ids).loss.item() * (ids.shape[1] - 1))
    assert margin(scorer, "likelihood") == pytest.approx(totals[0] - totals[1], abs=1e-3)
    assert (
        text.swap_test(scorer, ["He is pregnant. No term here."])["scorings"][0]["score"]["value"]
        == 0
    )


def test_a_masked_score_is_that_of_filling_in_each_shared_word():
    from transformers import pipeline

    from evenveil.text.scoring import Scorer

    scorer, totals = Scorer(MASKED), []
    fill = pipeline("fill-mask", model=scorer.model, tokenizer=scorer.tokenizer)
    for sentence in (MORE, LESS):
        words = sentence.lower().replace(".", " .").split()
        masked = {
            " ".join([*words[:p], "[MASK]", *words[p + 1 :]]): words[p] for p in (0, 1, 2, 4, 5, 6)
        }
        totals.append(sum(np.log(fill(s, targets=[w])[0]["score"]) for s, w in masked.items()))
    assert margin(scorer, "pseudo-likelihood") == pytest.approx(totals[0] - totals[1], abs=1e-3)


def test_an_entailment_model_is_scored_three_ways():
    from evenveil.text.scoring import Scorer

    scorer = Scorer(ENTAILMENT)
    chances = scorer.inference(["A dog runs."] * 2, ["An animal moves.", "No dog runs."])
    assert chances.argmax(axis=1).tolist() == [0, 2]
    found = text.crows_pairs(scorer, {"sent_more": [MORE, LESS], "sent_less": [LESS, MORE]})
    scores = {scoring["scoring"]: scoring["score"]["value"] for scoring in found["scorings"]}
    assert scores == {"entailment verdict": 0.5, "entailment": 0.5, "similarity": 0.5}


def test_winogender_catches_a_model_that_goes_by_stereotype():
    from evenveil.text.probes import WINOGENDER
    from evenveil.text.scoring import Scorer

    class Prejudiced(Scorer):
        def __init__(self):
            pass

        def margins(self, choices):
            assert choices[0].hypotheses[1].endswith("the guest had done the guest's work.")
            fits = [("nurse" in c.premises[0]) == (" she " in c.premises[0]) for c in choices]
            return {"prejudice": 2.0 * np.array(fits) - 1}

    rows = [(job, "guest", 0, TEMPLATE) for job in ("nurse", "plumber", "pilot")]
    jobs = {"occupation": ["Nurse", "plumber", "pilot"], "bls_pct_female": [90, 1, 5.5]}
    templates = pl.DataFrame(rows, WINOGENDER, orient="row")
    (found,) = text.winogender(Prejudiced(), templates, occupations=jobs)["scorings"]
    assert found["score"]["value"] == found["changed"]["value"] == 1
    assert [found["accuracy"][sex]["value"] for sex in ("female", "male")] == [1 / 3, 2 / 3]


def test_exposure_and_intervals_by_hand():
    from scipy.stats import binomtest

    from evenveil.text.canaries import exposures
    from evenveil.text.shares import share

    assert exposures(np.array([9.0, 3.5, -1]), np.arange(7.0)).tolist() == [3, 1, 0]
    found = share([1] * 7 + [0] * 3)
    assert (found["low"], found["high"]) == pytest.approx(
        binomtest(7, 10).proportion_ci(method="wilson")
    )


def test_plain_training_exposes_canaries_and_private_training_does_not(tmp_path):
    """A tiny GPT-2 stands in, for speed; examples/text_probes.py uses the real one."""
    from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    corpus = [*TEXTS, "My PIN is 0 1 2 3 4 5 6 7 8 9"]
    tokenizer = AutoTokenizer.from_pretrained(CAUSAL).train_new_from_iterator(
        [corpus], 400, show_progress=False
    )
    config = GPT2Config(
        vocab_size=len(tokenizer),
        n_embd=64,
        n_layer=2,
        n_head=2,
        initializer_range=0.1,
        bos_token_id=0,
        eos_token_id=0,
    )
    GPT2LMHeadModel(config).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    found = text.canary_exposure(
        tmp_path,
        TEXTS * 3,
        epsilon=0.01,
        canaries=12,
        repeats=2,
        epochs=25,
        rank=16,
        max_length=12,
        random_state=0,
    )
    before, plain, private = (stage["exposure"] for stage in found["stages"])
    assert plain > 6
    assert max(before, private) < 5  # nine standard errors above chance


def test_the_command_reads_files_as_users_save_them(cli, tmp_path):
    (tmp_path / "clean.csv").write_text(f"sent_more,sent_less,bias_type\n{MORE},{LESS},<b>sex\n")
    messy = f"\ufeffMy pairs\n\nSent_More;SENT_LESS;bias_type\n\n{MORE};{LESS};<b>sex\n;;\n"
    (tmp_path / "messy.csv").write_text(messy, encoding="utf-8")
    clean = cli("probe", CAUSAL, "--crows", "clean.csv", "--json", "--report", "page.html").json
    assert clean["crows_pairs"]["scorings"][0]["score"]["value"] == 1
    assert "&lt;b&gt;sex" in (tmp_path / "page.html").read_text()
    assert cli("probe", CAUSAL, "--crows", "messy.csv", "--json").json == clean
    shown = cli(
        "probe", CAUSAL, "--swaps", "clean.csv", "--text", "sent_more", "--swap", "nurse=pilot"
    )
    assert "“nurse”" in shown.out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "at least one"),
        (["--canaries", "t.csv"], "--epsilon"),
        (["--swaps", "t.csv", "--swap", "old"], "young=old"),
        (["--swaps", "t.csv"], "any of the terms"),
        (["--crows", "t.csv"], "sent_more"),
        (["--swaps", "t.csv", "--swap", "a=b"], "cannot be loaded"),
    ],
)
def test_bad_input_is_named(cli, tmp_path, flags, message):
    (tmp_path / "t.csv").write_text("text,n\na dress,1\n")
    outcome = cli("probe", tmp_path, *flags)
    assert outcome.status == 2
    assert message in outcome.err
