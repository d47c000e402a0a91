"""The kinds of model that can be run."""

from embedding import BareEncoder, EmbeddingModel
from encoder_decoder import EncoderDecoder
from encoders import MaskedLanguageModel, TextClassifier
from kind import Kind
from language import LanguageModel
from model_files import ModelFiles
from pictures import ImageClassifier
from speech import CtcModel, Transcriber

# The first that has a class for a checkpoint runs it.
KINDS: tuple[type[Kind], ...] = (
    EmbeddingModel,
    LanguageModel,
    EncoderDecoder,
    MaskedLanguageModel,
    TextClassifier,
    ImageClassifier,
    Transcriber,
    CtcModel,
    BareEncoder,
)


def kind_of(files: ModelFiles) -> Kind:
    for kind in KINDS:
        if module_class := kind.class_for(files):
            return kind(files, module_class)
    name = (files.config.architectures or [files.config.model_type])[0]
    raise files.misfit("model", f"is a {name}, and no figure is known for that kind of model")
