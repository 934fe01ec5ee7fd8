import re
import unicodedata

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from coqui_stt_training.text.cleaning import Cleaning, Unspeakable

clean_text = Cleaning().clean


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"Well-known", she said_twice.', "well known she said twice"),
        ("The U.S.A. isn’t ‘the dog’s’ home,really...no", "the usa isn't the dog's home really no"),
        ("'Tis the dogs' ' day", "'tis the dogs' day"),
        ("BƐYƐ mfe — Ye·ho·wa!", "bɛyɛ mfe yehowa"),
        ("Cafe\u0301\u00a0: « oui »", "café oui"),
        ("Col·legi", "col·legi"),
        ("¿Qué? ¡Sí!", "qué sí"),
        ("„Straße“ ﬁn\u00adden", "straße finden"),
        ("ΟΔΟΣ; Привет!", "οδος привет"),
        ("İyi o‘zbek", "iyi o'zbek"),
        ("می\u200cروم\u200c، خـــوب؟\u200f", "می\u200cروم خوب"),
        ("ﺳﻼﻡ", "سلام"),
        ("यह हिन्दी है।", "यह हिन्दी है"),
        ("അവന്\u200d.", "അവന്\u200d"),
        ("你好，「世界」。二〇", "你好世界二〇"),
        ("コーヒー、ください！", "コーヒーください"),
        ("안녕, 세상", "안녕 세상"),
        ("น้ำ ดี", "น้ำ ดี"),
        ("བོད་སྐད།", "བོད་སྐད"),
        ("ሰላም፡ዓለም።", "ሰላም ዓለም"),
        ("Ինչո՞ւ։", "ինչու"),
        ("צה״ל בית־ספר", "צה״ל בית ספר"),
    ],
)
def test_each_script_keeps_its_spelling(text, expected):
    assert clean_text(text) == expected


def test_turkish_has_two_kinds_of_i():
    assert Cleaning("tr-TR").clean("IRMAK İçin") == "ırmak için"
    assert Cleaning("en").clean("IRMAK") == "irmak"


@pytest.mark.parametrize(
    ("kind", "characters"), [("digits", "7۷७７½²Ⅳ"), ("symbols", "(<[]&*{$€%+@😀\ufffd")]
)
def test_what_has_no_spoken_form_is_refused(kind, characters):
    for character in characters:
        with pytest.raises(Unspeakable) as refusal:
            clean_text(f"a {character} b")
        assert refusal.value.kind == kind


@given(st.lists(st.from_regex(r'"?[A-Za-z]+([-_\'][a-z]+)?[.,;?!:]?"?', fullmatch=True)))
def test_ordinary_english_is_cleaned_as_coqui_documents(words):
    text = " ".join(words)
    assert clean_text(text) == re.sub('[.,;?!:"]', "", re.sub("[-_]", " ", text)).lower()


@given(st.text(st.characters(categories=["L", "M", "P", "Z", "Cc", "Cf"]), max_size=12))
def test_any_text_comes_out_tidy(text):
    try:
        cleaned = clean_text(text)
    except Unspeakable:
        assume(False)
    assert cleaned == " ".join(cleaned.split()) == unicodedata.normalize("NFC", cleaned)
    assert not any(unicodedata.category(character) == "Cc" for character in cleaned)
    assert cleaned == clean_text(unicodedata.normalize("NFD", text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ka:lu, ma:ta: “t·a ga·wa”.", "ka:lu ma:ta t·a ga·wa"),
        ("!Xóõ! ?a //Xegwi ǂa", "!xóõ ?a //xegwi ǂa"),
        (
            "MaSa taNNa nGaeilge L'Italie Well-Known YES",
            "maSa taNNa nGaeilge l'italie well-known yes",
        ),
        ("7a ma7a ma55 ta²¹ ma˥˩.", "7a ma7a ma55 ta²¹ ma˥˩"),
        ("ka=lu =ta ma= a`b a´b isn’t", "ka=lu =ta ma= a`b a´b isn't"),
        ("ja [lacht], <Breath> nee", "ja [lacht] <breath> nee"),
        ("so...no--yes—ok…well - then", "so no yes ok well then"),
        ("你好，世界。 है।यह ሰላም፡ዓለም soft\u00adware", "你好世界 है यह ሰላም ዓለም software"),
    ],
)
def test_marks_within_words_can_stay(text, expected):
    assert Cleaning(word_marks=True).clean(text) == expected


@pytest.mark.parametrize("text", ["in 1984", "a = b", "a <unk>", "我有3个", "(aside)", "a\ufffdb"])
def test_numerals_and_signs_outside_words_are_still_refused(text):
    with pytest.raises(Unspeakable):
        Cleaning(word_marks=True).clean(text)


def test_a_mark_found_mostly_within_words_stays_at_their_edges():
    cleaning = Cleaning(word_marks=True)
    assert cleaning.fitted_to(["ka:lu ma:ta maSa taSa ta: Sa"]).clean("Ta: Sa YES") == "ta: Sa yes"
    prose = ["He said: so,no. Note: Dan, Dora, McDonald a:b"]
    assert cleaning.fitted_to(prose).clean("Dan said: no,") == "dan said no"


def test_characters_to_keep_stay_anywhere():
    assert Cleaning(keep=":7S’").clean("Ta: 7 Sa, it’s YES a-b") == "ta: 7 Sa it’s yes a b"


@given(st.text(max_size=12), st.booleans())
def test_any_text_leaves_its_neighbours_alone(text, word_marks):
    cleaning = Cleaning(word_marks=word_marks, strict=False)
    cleaned = cleaning.clean(f"q {text} z")
    assert cleaned == " ".join(cleaned.split()) and "\0" not in cleaned and "\1" not in cleaned
    assert (cleaned[:2], cleaned[-2:]) == ("q ", " z")
