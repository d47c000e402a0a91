"""Small tokenizers of each kind, built as those of the published models are."""

import io

import originals
import sentencepiece
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre
from transformers.tokenization_utils_base import generate_merges

TOKENS = 1000
END, START = "<|endoftext|>", "<|im_start|>"
MARK = "▁"

SHORT_FORMS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"|\s*[\r\n]+|\s+(?!\S)|\s+"
LEAD = r"[^\r\n\p{L}\p{N}]?"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"


def words(digits, marks=""):
    letter = rf"[\p{{L}}{marks}]" if marks else r"\p{L}"
    return rf"{SHORT_FORMS}|{LEAD}{letter}+|{digits}| ?[^\s\p{{L}}{marks}\p{{N}}]+[\r\n]*{SPACES}"


def cased_words(digits, ending=""):
    cased = f"{LEAD}{UPPER}*{LOWER}+{ending}|{LEAD}{UPPER}+{LOWER}*{ending}"
    return rf"{cased}|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*{SPACES}"


# By llama.cpp's name.
PATTERNS = {
    "qwen2": [words(r"\p{N}")],
    "qwen35": [words(r"\p{N}", r"\p{M}")],
    "llama-bpe": [words(r"\p{N}{1,3}")],
    "smaug-bpe": [words(r"\p{N}{1,3}")],
    "dbrx": [words(r"\p{N}{1,3}")],
    "tekken": [cased_words(r"\p{N}")],
    "gpt-4o": [cased_words(r"\p{N}{1,3}", f"{SHORT_FORMS}?")],
    "deepseek-v3": [
        r"\p{N}{1,3}",
        "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
        r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"""
        "|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*"
        "|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
    ],
}


def start_with(tokenizer, token):
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{token} $A", special_tokens=[(token, tokenizer.token_to_id(token))]
    )


def byte_level(kind, lines):
    tokenizer = Tokenizer(models.BPE(ignore_merges=kind in ("llama-bpe", "tekken")))
    tokenizer.decoder = decoders.ByteLevel()
    # Merges that are learnt across the cuts make a wrong cut show.
    tokenizer.pre_tokenizer = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=TOKENS, initial_alphabet=pre.ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator([*lines, *originals.AWKWARD_TEXTS * 4], trainer)
    behavior = ("removed", True) if kind == "dbrx" else ("isolated",)
    splits = [pre.Split(Regex(pattern), *behavior) for pattern in PATTERNS[kind]]
    tokenizer.pre_tokenizer = pre.Sequence([*splits, tokenizer.pre_tokenizer])
    tokenizer.add_special_tokens([END, START, "<|im_end|>"])
    tokenizer.add_tokens(["<tool_call>"])
    if kind.startswith("qwen"):
        tokenizer.normalizer = normalizers.NFC()
    if kind == "llama-bpe":
        start_with(tokenizer, START)
    return tokenizer, {"bos_token": START, "eos_token": END}


def sentence_piece(kind, lines):
    """Trained by SentencePiece itself. Llama's puts a space before the text, and Gemma's none."""
    lines = [*lines, *originals.AWKWARD_TEXTS[:3] * 4]
    line_ends = ["\n", "\n\n"] if kind == "gemma" else []  # Gemma joins them with nothing else.
    trained = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        user_defined_symbols=line_ends,
        model_writer=trained,
        model_type="bpe",
        vocab_size=TOKENS,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        minloglevel=2,
    )
    pieces = sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue())
    vocabulary = {pieces.id_to_piece(id): id for id in range(TOKENS)}
    merges = generate_merges(vocabulary, {t: pieces.get_score(id) for t, id in vocabulary.items()})
    tokenizer = Tokenizer(
        models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    )
    tokenizer.normalizer = normalizers.Replace(" ", MARK)
    if kind == "llama":
        tokenizer.normalizer = normalizers.Sequence(
            [normalizers.Prepend(MARK), tokenizer.normalizer]
        )
    else:
        tokenizer.pre_tokenizer = pre.Split(" ", "merged_with_previous")
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>", END, START, "<|im_end|>"])
    start_with(tokenizer, "<s>")
    return tokenizer, {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}


def make(kind, text):
    """`kind` is one of PATTERNS, "llama" or "gemma". It is trained on the start of `text`."""
    lines = text.read_text(encoding="utf-8").splitlines()
    if kind in PATTERNS:
        tokenizer, special = byte_level(kind, lines[:20])
    else:
        tokenizer, special = sentence_piece(kind, lines[:100])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special)
