"""Download the multilingual embedding model and write it as ONNX, with no need for torch: export_embedder.py FOLDER

It is for a mirror of Hugging Face that has the model's own repository, but not the ONNX copy that fastembed asks for.
It needs the packages onnx, safetensors and huggingface_hub. Then set memory.embedder to local/ and the folder's path.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

REPOSITORY = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
COPIED = ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")
INPUTS = ("input_ids", "attention_mask", "token_type_ids")


class Bert:
    """The encoder as a graph. Each method adds nodes, and returns the name of its result."""

    def __init__(self, config, weights):
        self.config, self.weights, self.nodes, self.constants = config, weights, [], []

    def node(self, operator, *inputs, **attributes):
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, names, [name := f"node{len(self.nodes)}"], **attributes))
        return name

    def constant(self, value):
        self.constants.append(numpy_helper.from_array(np.asarray(value), name := f"constant{len(self.constants)}"))
        return name

    def linear(self, x, name):
        return self.node("Add", self.node("MatMul", x, self.weights[f"{name}.weight"].T), self.weights[f"{name}.bias"])

    def normalized_sum(self, x, y, name):
        scale, bias = (self.weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        total = self.node("Add", x, y)
        return self.node("LayerNormalization", total, scale, bias, epsilon=self.config["layer_norm_eps"])

    def embeddings(self):
        positions = self.node("Range", 0, self.node("Gather", self.node("Shape", "input_ids"), 1), 1)
        word, kind, position = (
            self.node("Gather", self.weights[f"embeddings.{table}_embeddings.weight"], ids)
            for table, ids in [("word", "input_ids"), ("token_type", "token_type_ids"), ("position", positions)]
        )
        return self.normalized_sum(self.node("Add", word, kind), position, "embeddings")

    def attention(self, x, mask, name):
        width, heads = self.config["hidden_size"], self.config["num_attention_heads"]
        query, key, value = (
            self.node("Transpose", self.node("Reshape", self.linear(x, f"{name}.{part}"), [0, 0, heads, -1]), perm=axes)
            for part, axes in [("query", [0, 2, 1, 3]), ("key", [0, 2, 3, 1]), ("value", [0, 2, 1, 3])]
        )
        scores = self.node("Mul", self.node("MatMul", query, key), np.float32((width // heads) ** -0.5))
        mixed = self.node("MatMul", self.node("Softmax", self.node("Add", scores, mask), axis=-1), value)
        return self.node("Reshape", self.node("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, width])

    def layer(self, x, mask, name):
        attended = self.linear(self.attention(x, mask, f"{name}.attention.self"), f"{name}.attention.output.dense")
        x = self.normalized_sum(x, attended, f"{name}.attention.output")
        inner = self.node("Gelu", self.linear(x, f"{name}.intermediate.dense"))
        return self.normalized_sum(x, self.linear(inner, f"{name}.output.dense"), f"{name}.output")

    def model(self):
        kept = self.node("Cast", self.node("Unsqueeze", "attention_mask", [1, 2]), to=TensorProto.BOOL)
        x, mask = self.embeddings(), self.node("Where", kept, np.float32(0), np.float32(-1e4))
        for number in range(self.config["num_hidden_layers"]):
            x = self.layer(x, mask, f"encoder.layer.{number}")
        inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, ["texts", "tokens"]) for name in INPUTS]
        output = helper.make_tensor_value_info(x, TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "bert", inputs, [output], self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)


def main(folder):
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    for name in COPIED:
        shutil.copyfile(hf_hub_download(REPOSITORY, name), folder / name)
    config = json.loads((folder / "config.json").read_bytes())
    model = Bert(config, load_file(hf_hub_download(REPOSITORY, "model.safetensors"))).model()
    onnx.save(model, folder / "onnx/model.onnx")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__))
