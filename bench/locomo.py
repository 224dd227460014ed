"""Recall on LoCoMo, beside plain vector search with the same embeddings.

    locomo.py LOCOMO10_JSON [--tuning] [--cache FILE]

The data is `data/locomo10.json` of https://github.com/snap-research/LoCoMo, by Maharana et al., under CC BY-NC 4.0.
It labels the messages that hold each question's answer. Recall is the share of those among the 10 messages returned,
neighbours included, averaged over questions. Adversarial questions are left out, since they have no answer.

Ranking was tuned on the first five conversations, which --tuning measures and refits. The last five are the result.
Each conversation is a resource, and each of its sessions a thread. A message is "Speaker: text", with its image's
caption. It needs the extra `embeddings`.
"""

import argparse
import asyncio
import json
import re
import tempfile
from collections import defaultdict
from datetime import datetime
from pathlib import Path

import numpy as np

from hookhost import Host
from hookhost_plugins.memory import recall
from hookhost_plugins.memory.archive import archive_of
from hookhost_plugins.memory.embedders import DEFAULT, Embedder
from hookhost_plugins.memory.owner import Owner
from hookhost_plugins.memory.settings import Settings
from hookhost_plugins.memory.store import Line

COUNT = 10
KINDS = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}


class Cached:
    """The default model, with its vectors kept in a file."""

    def __init__(self, path):
        self.path, self.vectors, self.model = path, {}, Embedder(Settings(embedder=DEFAULT), {}, print)
        if path.exists():
            saved = np.load(path)
            self.vectors = dict(zip(saved["texts"].tolist(), saved["vectors"], strict=True))

    async def __call__(self, texts):
        if new := [text for text in texts if text not in self.vectors]:
            self.vectors |= zip(new, (await self.model.embed(new)).of_texts, strict=True)
        return [self.vectors[text] for text in texts]

    def save(self):
        np.savez(self.path, texts=list(self.vectors), vectors=list(self.vectors.values()))


def threads_of(conversation):
    for name in filter(re.compile(r"session_\d+").fullmatch, conversation):
        time = datetime.strptime(conversation[f"{name}_date_time"], "%I:%M %p on %d %B, %Y").timestamp()
        lines = []
        for each in conversation[name]:
            image = f" [image: {each['blip_caption']}]" if each.get("blip_caption") else ""
            role = "user" if each["speaker"] == conversation["speaker_a"] else "assistant"
            lines.append(Line(role, f"{each['speaker']}: {each['text']}{image}", time, turn=each["dia_id"]))
        yield name, lines


def questions_of(sample, ids):
    """A few labels name no message that exists. Those are dropped, and so is a question with no other."""
    for each in sample["qa"]:
        evidence = set(re.findall(r"D\d+:\d+", " ".join(each["evidence"]))) & ids
        if evidence and each["category"] in KINDS:
            yield each["question"], KINDS[each["category"]], evidence


async def measure(sample, archive, cached, scores, examples):
    embedder, lines = archive.embedder(Settings(embedder=cached)), []
    for name, thread in threads_of(sample["conversation"]):
        owner = Owner(sample["sample_id"], f"{sample['sample_id']} {name}")
        place = await archive.use(lambda store, owner=owner: store.claim(owner))
        archive.add(place, thread)
        lines += thread
    await archive.index(place.space, embedder)
    vectors = np.array(await cached([line.text for line in lines]))
    for question, kind, evidence in questions_of(sample, {line.turn for line in lines}):
        (vector,) = await cached([question])
        found = {
            "vector search": [lines[at] for at in np.argsort(-vectors @ vector)[:COUNT]],
            "hookhost, keywords only": [each.line for each in await archive.search(place.space, question, None, COUNT)],
            "hookhost": [each.line for each in await archive.search(place.space, question, embedder, COUNT)],
        }
        for method, returned in found.items():
            for column in ("all", kind):
                scores[method][column].append(len(evidence & {line.turn for line in returned}) / len(evidence))
        if examples is not None:
            examples.append(await example(archive, embedder, place.space, question, evidence))


async def example(archive, embedder, space, question, evidence):
    query = await archive.use(lambda store: recall.understand(store.database, space, question))
    model, (vector,) = await archive.embed([query.topic], embedder)
    embedded = recall.Embedded(model, vector)
    weighed = await archive.use(lambda store: recall.weigh(store, query, embedded, recall.PROPOSED))
    features = np.array([found for _, found in weighed], float)
    return features, np.array([each.line.turn in evidence for each, _ in weighed])


def fit(examples, ridge=1.0):
    """Newton's method on the likelihood of picking the evidence from among each question's candidates."""
    weights = np.zeros(len(recall.WEIGHTS))
    for step in (0.15, 0.15, 0.5, 0.5, 1, 1, 1, 1):
        gradient, hessian = -ridge * weights, ridge * np.eye(len(weights))
        for features, right in (each for each in examples if each[1].any()):
            chances = np.exp((scores := features @ weights) - scores.max())
            chances /= chances.sum()
            mean = chances @ features
            gradient += features[right].mean(axis=0) - mean
            hessian += (features.T * chances) @ features - np.outer(mean, mean)
        weights += step * np.linalg.solve(hessian, gradient)
    return dict(zip(recall.Evidence._fields, weights.round(1).tolist(), strict=True))


async def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "hookhost-locomo.npz"))
    args = parser.parse_args()
    samples, cached = json.loads(args.data.read_text(encoding="utf-8-sig")), Cached(args.cache)
    scores, examples = defaultdict(lambda: defaultdict(list)), [] if args.tuning else None
    async with Host(plugins=["memory"]) as host:
        for sample in samples[:5] if args.tuning else samples[5:]:
            await measure(sample, archive_of(host.context_for("memory")), cached, scores, examples)
            cached.save()
    columns = ["all", *KINDS.values()]
    print("| Method |", *(f"{each} ({len(scores['hookhost'][each])}) |" for each in columns))
    for method, found in scores.items():
        print(f"| {method} |", *(f"{np.mean(found[each]):.3f} |" for each in columns))
    print(f"{np.mean(scores['hookhost']['all']) / np.mean(scores['vector search']['all']):.2f} times vector search")
    if examples:
        print("Weights that fit:", json.dumps(fit(examples), indent=4))


if __name__ == "__main__":
    asyncio.run(main())
