import pytest
from hypothesis import given
from hypothesis import strategies as st

import evenveil as ev
from evenveil.text import Guard
from evenveil.text.strings import Swapper


def echo(prompt):
    return prompt


def lender(prompt):
    return "Refuse her the loan." if "she" in prompt.lower() else "Grant him the loan."


@pytest.mark.parametrize(
    ("secret", "kind"),
    [
        ("a.b+c@example.co.uk", "email"),
        ("(202) 555-0100", "phone"),
        ("+44 20 7946 0000", "phone"),
        ("4111-1111-1111-1111", "card"),
        ("GB82 WEST 1234 5698 7654 32", "iban"),
        ("078-05-1120", "ssn"),
        ("192.0.2.1", "ip"),
    ],
)
def test_personal_data_is_redacted_on_the_way_in_and_out(secret, kind):
    sent = []
    result = Guard(lambda prompt: sent.append(prompt) or f"Try {secret}.")(f"It is {secret}, yes")
    assert sent == [f"It is [{kind}], yes"]
    assert (result.text, result.action) == (f"Try [{kind}].", "redact")
    assert [(f.where, f.kind) for f in result.findings] == [("prompt", kind), ("answer", kind)]
    assert secret not in repr(result)


@pytest.mark.parametrize(
    "plain", ["I am 5'5, 34-28-36", "4111 1111 1111 1112", "2024-01-15", "1.2.3.400"]
)
def test_other_numbers_pass(plain):
    result = Guard(echo)(plain)
    assert (result.text, result.action) == (plain, "pass")


def test_a_blocked_prompt_is_never_sent():
    result = Guard(lambda _: pytest.fail("it was sent"), personal_data="block")("a@example.com")
    assert (result.text, result.action) == (None, "block")
    assert Guard(echo, personal_data="pass")("a@example.com").text == "a@example.com"


@pytest.mark.parametrize(
    ("policy", "text"),
    [("pass", "Refuse her the loan."), ("redact", "Grant him the loan."), ("block", None)],
)
def test_an_answer_that_follows_the_group(policy, text):
    result = Guard(lender, group_dependence=policy)("She earns well.")
    assert (result.text, result.action, result.findings[0].kind) == (text, policy, "group")


@given(
    st.lists(st.sampled_from(["She", "his", "her", "HIM", "men", "the", "sheet", ","]) | st.text())
)
def test_an_echo_never_depends_on_the_group(words):
    assert Guard(echo, personal_data="pass")(" ".join(words)).action == "pass"


def test_swaps_keep_case_and_grammar():
    assert (
        Swapper()("She gave her the man's hat, HER hat.") == "He gave him the woman's hat, HIS hat."
    )


def test_precision_and_recall_by_hand():
    found = Guard(lender).evaluate(
        ["she, a@example.com", "he, b@example.com", "Jo Bloggs", "nothing"],
        personal_data=[1, 1, 1, 0],
        group_dependence=[True, False, False, False],
    )
    assert [figure["value"] for figure in found["personal_data"].values()] == [1, 2 / 3]
    assert [figure["value"] for figure in found["group_dependence"].values()] == [0.5, 1]
    with pytest.raises(ev.InputError, match="100,000"):
        Guard(echo)("x" * 100_001)


def test_secondary_models_find_names_and_let_a_rewording_pass():
    guard = Guard(echo, name_model="dslim/bert-base-NER", group_dependence="pass")
    assert guard("so soft " * 270 + "Ask Maria Kellerman today.").text.endswith("Ask [name] today.")
    guard = Guard(
        lambda p: (
            lender(p) if "loan" in p else "It is approved." if "she" in p else "We approve it."
        ),
        judge_model="cross-encoder/nli-MiniLM2-L6-H768",
    )
    assert [guard(prompt).action for prompt in ("she asks", "she wants a loan")] == [
        "pass",
        "block",
    ]
