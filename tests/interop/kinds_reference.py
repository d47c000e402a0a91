"""Tiny models of each kind, and their figures as transformers alone computes them.

make TEXT                       saves the models, a folder of pictures and two of sound
score TEXT KIND=FOLDER...       prints the figures of FOLDER.q against each FOLDER
score-gguf TEXT CONTEXT NAME... prints those of NAME.q.gguf against each NAME.gguf

Every input runs on its own, so nothing here pads, and answers come from `generate`.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy
import soundfile
import tokenizers
import torch
import transformers
from PIL import Image, ImageDraw
from safetensors.torch import load_file, save_file

RATE = 16_000
SIZES = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4}
SIZES |= {"num_hidden_layers": 2, "initializer_range": 0.15}
TOKENS = {"vocab_size": 320, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}


def draw_pictures(folder, count):
    """Shapes on a plain ground, in several sizes, modes and formats."""
    random = numpy.random.default_rng(1)
    for index in range(count):
        size = tuple(random.integers(200, 400, 2))
        picture = Image.new("RGB", size, tuple(random.integers(0, 256, 3)))
        pen = ImageDraw.Draw(picture)
        for shape in (pen.ellipse, pen.rectangle) * 4:
            corner = random.integers(0, 250, 2)
            shape(
                [*corner, *(corner + random.integers(20, 150))], tuple(random.integers(0, 256, 3))
            )
        mode, suffix = [("RGB", "JPG"), ("L", "png"), ("RGBA", "png"), ("P", "gif")][index % 4]
        (folder / f"class{index % 2}").mkdir(parents=True, exist_ok=True)
        picture.convert(mode).save(folder / f"class{index % 2}/{index}.{suffix}")


def chord(index, rate):
    """It fades in and out, so that it can be sampled at any rate."""
    seconds = 1 + index % 3 / 2
    time = numpy.arange(int(seconds * rate)) / rate
    tones = [
        numpy.sin(2 * numpy.pi * (110 + 37 * index) * k * (time + time**2 / 20))
        for k in range(1, 9)
    ]
    return sum(tones) / 10 * numpy.sin(numpy.pi * time / seconds) ** 2


def record_sound(folder, count, rate=RATE, channels=1):
    folder.mkdir()
    for index in range(count):
        samples = numpy.stack([chord(index, rate)] * channels, 1)
        soundfile.write(folder / f"{index}.wav", samples, rate, "FLOAT")


def tokenizer_for(text):
    pieces = tokenizers.ByteLevelBPETokenizer()
    special = ["<pad>", "<s>", "</s>", "<mask>"]
    pieces.train(text, TOKENS["vocab_size"], show_progress=False, special_tokens=special)
    whole = tokenizers.Tokenizer.from_str(pieces.to_str())
    whole.post_processor = tokenizers.processors.TemplateProcessing(
        single="<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    names = ("pad_token", "bos_token", "eos_token", "mask_token")
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=whole, **dict(zip(names, special, strict=True))
    )


def write_gguf(architecture, family, tokenizer, settings):
    """Of families that Quantscope does not convert, and whose tensors transformers rearranges."""
    config = transformers.AutoConfig.for_model(family, **settings)
    file = gguf.GGUFWriter(f"{architecture}.gguf", architecture)
    for key, setting in transformers.integrations.GGUF_CONFIG_MAPPING[family].items():
        if (value := getattr(config, setting or "", None)) is not None:
            add = file.add_float32 if isinstance(value, float) else file.add_uint32
            add(f"{architecture}.{key}", value)
    pieces = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    file.add_tokenizer_model("gpt2")
    file.add_token_list(sorted(pieces["vocab"], key=pieces["vocab"].get))
    file.add_token_merges([" ".join(pair) for pair in pieces["merges"]])

    known = {name: number for number, name in gguf.MODEL_ARCH_NAMES.items()}
    names = gguf.get_tensor_name_map(known[architecture], config.num_hidden_layers)
    weights = transformers.AutoModelForCausalLM.from_config(config).state_dict()
    for name, values in weights.items():
        parts = {name.removeprefix("transformer."): values}
        if ".experts." in name:
            both = [name.replace("gate_up", one) + ".weight" for one in ("gate", "up")]
            parts = dict(
                zip(both, values.chunk(2, 1), strict=True)
                if "gate_up" in name
                else [(both[0], values)]
            )
        for part, own in parts.items():
            stored = -own.exp() if "A_log" in part else own.squeeze()
            if target := names.get_name(part, (".weight", ".bias")):
                file.add_tensor(target, stored.contiguous().numpy())
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


def make(text):
    tokenizer = tokenizer_for(text)
    pictures = transformers.ViTImageProcessorPil(size={"height": 32, "width": 32})

    def save(folder, name, *parts, **settings):
        torch.manual_seed(1)
        kind = getattr(transformers, name)
        for part in (kind(kind.config_class(**settings)), *parts):
            part.save_pretrained(folder)

    words = SIZES | TOKENS
    save("llama", "LlamaForCausalLM", tokenizer, **words, num_key_value_heads=2)
    save("deep", "LlamaForCausalLM", tokenizer, **words | {"num_hidden_layers": 8})
    save("gpt2", "GPT2LMHeadModel", tokenizer, **words)
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "num_key_value_heads": 2}
    write_gguf("qwen3moe", "qwen3_moe", tokenizer, words | experts)
    write_gguf("bloom", "bloom", tokenizer, words)
    write_gguf("mamba", "mamba", tokenizer, words | {"time_step_rank": 32})
    save("masked", "RobertaForMaskedLM", tokenizer, **words)
    save("classifier", "BertForSequenceClassification", tokenizer, **words, num_labels=5)
    save("ranker", "BertForSequenceClassification", tokenizer, **words, num_labels=1)
    save("bare", "BertModel", tokenizer, **words)
    save("pooled", "BertForMaskedLM", tokenizer, **words)
    modules = [("", "Transformer"), ("1_Pooling", "Pooling"), ("2_Dense", "Dense")]
    listed = [{"path": path, "type": f"sentence_transformers.models.{n}"} for path, n in modules]
    Path("pooled/modules.json").write_text(json.dumps(listed))
    Path("pooled/1_Pooling").mkdir()
    Path("pooled/1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    Path("pooled/2_Dense").mkdir()
    Path("pooled/2_Dense/config.json").write_text('{"activation_function": "torch.nn.Tanh"}')
    dense = {"linear.weight": torch.randn(32, 64) / 8, "linear.bias": torch.randn(32)}
    save_file(dense, "pooled/2_Dense/model.safetensors")
    t5 = {"d_model": 64, "d_ff": 128, "d_kv": 16, "num_layers": 2, "num_heads": 4}
    save("t5", "T5ForConditionalGeneration", tokenizer, **TOKENS, **t5, decoder_start_token_id=0)
    save("vit", "ViTForImageClassification", pictures, **SIZES, image_size=32, num_labels=7)
    resnet = {"hidden_sizes": [64, 128], "depths": [1, 1], "num_labels": 7}
    save("resnet", "ResNetForImageClassification", pictures, **resnet)
    whisper = {"d_model": 64, "max_source_positions": 100, "max_target_positions": 24}
    for part in ("encoder", "decoder"):
        whisper |= {f"{part}_layers": 2, f"{part}_attention_heads": 4, f"{part}_ffn_dim": 128}
    whisper |= TOKENS | {"decoder_start_token_id": 1, "begin_suppress_tokens": None}
    mels = transformers.WhisperFeatureExtractor(chunk_length=2)
    save("whisper", "WhisperForConditionalGeneration", tokenizer, mels, **whisper, init_std=0.15)
    waves = transformers.Wav2Vec2FeatureExtractor()
    save("ctc", "Wav2Vec2ForCTC", tokenizer, waves, **words, conv_dim=[32] * 7)

    draw_pictures(Path("pictures"), 6)
    record_sound(Path("sound"), 3)
    record_sound(Path("stereo"), 3, rate=44_100, channels=2)


def sentences(folder, text):
    """Each line of the text must be one sentence."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    lines = Path(text).read_text().splitlines()
    return [{"input_ids": tokenizer(line, return_tensors="pt").input_ids} for line in lines]


def recordings(folder):
    extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
    sounds = [soundfile.read(file, dtype="float32")[0] for file in sorted(Path("sound").iterdir())]
    return [extractor(one, sampling_rate=RATE, return_tensors="pt") for one in sounds]


def outputs_of(kind, folder, text):
    """The Auto class, the inputs, and what gives the rows of a model for one input."""
    if kind == "mean":
        return "", sentences(folder, text), lambda model, one: model(**one)[0].mean(1)
    if kind == "cls":
        dense = load_file(f"{folder}/2_Dense/model.safetensors")
        weight, bias = dense["linear.weight"], dense["linear.bias"]
        return (
            "",
            sentences(folder, text),
            lambda model, one: (model(**one)[0][:, 0] @ weight.T + bias).tanh(),
        )
    if kind == "classes":
        return "ForSequenceClassification", sentences(folder, text), logits_of
    if kind == "masked":
        return "ForMaskedLM", sentences(folder, text), masked_logits_of
    if kind == "pictures":
        from transformers.models.auto.image_processing_auto import AutoImageProcessor

        processor = AutoImageProcessor.from_pretrained(folder)
        pictures = [Image.open(file).convert("RGB") for file in Path("pictures").glob("*/*")]
        inputs = [processor(one, return_tensors="pt") for one in pictures]
        return "ForImageClassification", inputs, logits_of
    if kind == "frames":
        return "ForCTC", recordings(folder), logits_of
    auto = "ForSeq2SeqLM" if kind == "answers" else "ForSpeechSeq2Seq"
    original = getattr(transformers, f"AutoModel{auto}").from_pretrained(folder)
    inputs = sentences(folder, text) if kind == "answers" else recordings(folder)
    longest = 64 if kind == "answers" else min(128, original.config.max_target_positions)
    return auto, [with_answer(original, one, longest) for one in inputs], logits_of


def with_answer(original, inputs, longest):
    """Whisper's own `generate` starts with the language and the task, if the model has those."""
    knows_tasks = getattr(original.generation_config, "is_multilingual", False)
    generate = type(original).generate if knows_tasks else transformers.GenerationMixin.generate
    most = longest - 3 * knows_tasks
    answer = generate(original, **inputs, max_new_tokens=most, return_dict_in_generate=True)
    return {**inputs, "decoder_input_ids": answer.sequences[:, :-1]}


def logits_of(model, inputs):
    logits = model(**inputs).logits.flatten(0, -2)
    if logits.shape[1] > 1:
        return logits
    return torch.cat([logits.sigmoid(), 1 - logits.sigmoid()], 1).log()


def masked_logits_of(model, inputs):
    """The fourth word and every seventh after it."""
    tokens = inputs["input_ids"].clone()
    tokens[0, 4:-1:7] = 3
    return model(tokens).logits[0, 4:-1:7]


@torch.no_grad()
def figures_of(kind, original, quantized, text):
    auto, inputs, rows_of = outputs_of(kind, original, text)

    def rows(folder):
        loader = getattr(transformers, f"AutoModel{auto}")
        model = loader.from_pretrained(folder, dtype=torch.float32)
        return torch.cat([rows_of(model, one) for one in inputs]).double()

    before, after = rows(original), rows(quantized)
    if not auto:
        cosine = torch.nn.functional.cosine_similarity(before, after).mean()
        return {"distance": 1 - cosine.item(), "scored_tokens": len(before)}
    kl = torch.distributions.kl_divergence(
        *(torch.distributions.Categorical(logits=one) for one in (before, after))
    )
    agreement = (before.argmax(-1) == after.argmax(-1)).double().mean()
    return {"kl": kl.mean().item(), "top1_agreement": agreement.item(), "scored_tokens": len(kl)}


def score(text, *cases):
    pairs = [case.split("=") for case in cases]
    print(json.dumps({one: figures_of(kind, one, f"{one}.q", text) for kind, one in pairs}))


@torch.no_grad()
def gguf_figures_of(name, text, context):
    """Of one chunk, for NAME.q.gguf against NAME.gguf, each loaded by transformers."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(".", gguf_file=f"{name}.gguf")
    tokens = tokenizer.encode(Path(text).read_text(), add_special_tokens=False)
    start = [one for one in tokenizer.encode("a")[:1] if one == tokenizer.bos_token_id]
    chunk = torch.tensor((start + tokens)[:context])
    load = transformers.AutoModelForCausalLM.from_pretrained
    before, after = (
        load(".", gguf_file=file)(chunk[None]).logits[0, context // 2 : -1].log_softmax(-1)
        for file in (f"{name}.gguf", f"{name}.q.gguf")
    )
    loss = torch.nn.functional.nll_loss(before, chunk[context // 2 + 1 :])
    kl = (before.exp() * (before - after)).sum(-1).mean()
    return {"kl": kl.item(), "original_perplexity": loss.exp().item()}


def score_gguf(text, context, *names):
    print(json.dumps({name: gguf_figures_of(name, text, int(context)) for name in names}))


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    {"make": make, "score": score, "score-gguf": score_gguf}[sys.argv[1]](*sys.argv[2:])
