"""Real models of four kinds give their usual answers after an 8-bit export and a planned one."""

import wave
from pathlib import Path

import numpy as np
import torch
import transformers
from bench import ROOT, T5, Table, execute
from family_trial import load_whole
from huggingface_hub import snapshot_download
from PIL import Image

SPEECH = "The weather is very good today."
SENTENCES = ["A man is eating food.", "Someone is having a meal.", "The train leaves at noon."]

# Three quarters of the way from the size at 8 bits down to that at 4.
TOWARDS_FOUR_BITS = 0.75


def translation(folder, _):
    model = load_whole(transformers.AutoModelForSeq2SeqLM, folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer("translate English to German: The house is small.", return_tensors="pt")
    return tokenizer.decode(
        model.generate(**inputs, max_new_tokens=20)[0], skip_special_tokens=True
    )


def label(folder, _):
    model = load_whole(transformers.AutoModelForImageClassification, folder)
    picture = Image.open(ROOT / "docs/images/window.png").convert("RGB").resize((224, 224))
    pixels = torch.from_numpy(np.array(picture)).permute(2, 0, 1)[None] / 127.5 - 1
    return model.config.id2label[int(model(pixel_values=pixels).logits.argmax())].split(",")[0]


def transcript(folder, scratch):
    execute("flite", "-voice", "rms", "-t", SPEECH, "-o", scratch / "speech.wav")
    with wave.open(str(scratch / "speech.wav")) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768
    model = load_whole(transformers.AutoModelForSpeechSeq2Seq, folder)
    processor = transformers.AutoProcessor.from_pretrained(folder)
    features = processor(samples, sampling_rate=16000, return_tensors="pt").input_features
    tokens = model.generate(features, language="en", max_new_tokens=20)
    return processor.decode(tokens[0], skip_special_tokens=True).strip()


def nearest_sentence(folder, _):
    model = load_whole(transformers.AutoModel, folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    means = [
        model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0)
        for text in SENTENCES
    ]
    near, far = (float(torch.cosine_similarity(means[0], other, 0)) for other in means[1:])
    return SENTENCES[1] if near > far + 0.4 else f"no clear one ({near:.2f}, {far:.2f})"


MODELS = [
    (T5, translation, "Das Haus ist klein."),
    ("google/vit-base-patch16-224", label, "web site"),
    ("openai/whisper-tiny", transcript, SPEECH),
    ("sentence-transformers/all-MiniLM-L6-v2", nearest_sentence, SENTENCES[1]),
]


def exports_of(bench, source):
    """The options of each, by what it is called."""
    packed = ("--format", "compressed-tensors")
    small, large = (
        bench.cli("export", source, *packed, "--scheme", scheme, "--dry-run")["output"]["bytes"]
        for scheme in ("int4:b128", "int8:row")
    )
    plan = bench.scratch / "plan.json"
    size = round(large - TOWARDS_FOUR_BITS * (large - small))
    bench.cli(
        "plan", source, "--target", packed[1], "--size", size, "-o", plan, "--force", "--no-run"
    )
    return {
        "`compressed-tensors`, `int8:row`": (*packed, "--scheme", "int8:row"),
        "`compressed-tensors`, planned": (*packed, "--recipe", plan),
        "`bitsandbytes`, `nf4`": ("--format", "bitsandbytes"),
        "`simulated`, `int8`": ("--format", "simulated", "--scheme", "int8"),
    }


@torch.no_grad()
def run(bench):
    table = Table("The answers of real models", ["Model", "Export", "MB", "Answer"])
    for repository, ask, usual in MODELS:
        files = ["*.json", "*.txt", "*.model", "model.safetensors"]
        source = Path(snapshot_download(repository, allow_patterns=files))
        for title, options in exports_of(bench, source).items():
            export = bench.scratch / "export"
            output = bench.cli("export", source, "-o", export, "--force", *options)["output"]
            answer = ask(export, bench.scratch)
            table.add(
                repository.split("/")[1],
                title,
                f"{output['bytes'] / 1e6:.1f}",
                answer,
                passed=answer == usual and "transformers" in output["runtimes"],
            )
    yield table
