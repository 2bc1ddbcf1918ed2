"""A small sentence model, run on the CPU. Its first use downloads about 90 MB."""

from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType

NAME = "Xenova/all-MiniLM-L6-v2"

if all(known["model"] != NAME for known in TextEmbedding.list_supported_models()):
    TextEmbedding.add_custom_model(
        model=NAME,
        sources=ModelSource(hf=NAME),
        model_file="onnx/model.onnx",
        dim=384,
        pooling=PoolingType.MEAN,
        normalization=True,
    )

MODEL = TextEmbedding(NAME)
