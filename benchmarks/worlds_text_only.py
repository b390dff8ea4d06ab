"""Does the text of a generated question give away its answer, or whether to move? Trains and tests on other scenes.

    python benchmarks/worlds_text_only.py [--level normal] [--count 2000] [--rows 2000] [--both-ways] [--task TASK]...

Three classifiers score each option from the text alone, and the best of them is held against guessing among the
factual options. Two more predict whether the first view is not enough, in episodes and in the single-view rows that
`sate-gym data generate` writes. Exits with 1 if the answer gains more than 5 points or its letters are uneven, or if,
on `search` or `lifelike`, the area under the ROC curve for moving is above 0.55.
"""

import argparse
import itertools
import re
import sys
from collections import Counter, defaultdict

import numpy as np
from scipy.stats import chisquare
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from sate_gym.metrics.sate import suffices
from sate_gym.sate.records import EXPLORE_OPTION
from sate_gym.worlds.export import ROWS_FROM, single_view_row
from sate_gym.worlds.levels import LEVELS
from sate_gym.worlds.source import open_generated


def features(question, letter, option, crossed):
    """The option's words, letter and standing among the others; `crossed` pairs its words with the question's."""
    asked = re.findall(r"\w+", question.text.lower())
    words = re.findall(r"\w+", option.lower())
    others = [other for other in question.options if other and other != option]
    found = {f"letter {letter}": 1, f"option {option}": 1, f"views {question.num_views} {option}": 1}
    found[f"longer than {sum(len(other) < len(option) for other in others)}"] = 1
    found[f"sorts after {sum(other < option for other in others)}"] = 1
    for place, word in enumerate(words):
        shared = sum(re.findall(r"\w+", other.lower())[place : place + 1] == [word] for other in others)
        found |= {f"word {word}": 1, f"word {place} {word}": 1, f"place {place} shared by {shared}": 1}
    found[f"echoes {len(set(words) & set(asked))}"] = 1
    found |= {f"asked {word}": 1 for word in asked}
    if crossed:
        found |= {f"{one} × {other}": 1 for one in asked for other in words}
        found[f"{question.text} × {option}"] = 1
    return found


def table(questions, crossed):
    rows = [(q, letter, option) for q in questions for letter, option in zip("ABCDE", q.options, strict=True) if option]
    return [features(*row, crossed) for row in rows], np.array([letter == q.answer for q, letter, _ in rows])


def accuracy(model, crossed, train, test):
    vectoriser = DictVectorizer()
    rows, labels = table(train, crossed)
    model.fit(narrow(vectoriser.fit_transform(rows)), labels)
    rows, labels = table(test, crossed)
    scores = model.predict_proba(narrow(vectoriser.transform(rows)))[:, 1].reshape(len(test), -1)
    return labels.reshape(len(test), -1)[np.arange(len(test)), scores.argmax(axis=1)].mean()


def narrow(matrix):
    """scikit-learn's trees want 32-bit indices."""
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return matrix


def move_features(text, options, views):
    """Words and pairs of words, from the question and from its options, and the size of the ring if it is told."""
    found = {f"views {views}": 1, "length": len(text) / 100, "length of options": len("".join(options)) / 100}
    for place, part in enumerate([text, *options]):
        words, source = re.findall(r"\w+", part.lower()), "option" if place else "asked"
        found |= {f"{source} {gram}": 1 for gram in [*words, *itertools.pairwise(words)]}
        found[f"{place} is {part}"] = 1
    return found


def move_scores(model, train, test):
    """Each is a list of features and whether moving is right."""
    vectoriser = DictVectorizer()
    model.fit(narrow(vectoriser.fit_transform([found for found, _ in train])), [moves for _, moves in train])
    return model.predict_proba(narrow(vectoriser.transform([found for found, _ in test])))[:, 1]


def move_auc(halves, tasks, ways):
    """The better classifier's area under the curve for each task, and for all of them together."""
    results = []
    for model in (
        LogisticRegression(C=0.1, max_iter=300),
        RandomForestClassifier(60, min_samples_leaf=3, random_state=0),
    ):
        scores = {t: np.concatenate([move_scores(model, halves[a][t], halves[b][t]) for a, b in ways]) for t in tasks}
        labels = {t: [moves for _, b in ways for _, moves in halves[b][t]] for t in tasks}
        together = roc_auc_score(np.concatenate(list(labels.values())), np.concatenate(list(scores.values())))
        results.append({task: roc_auc_score(labels[task], scores[task]) for task in tasks} | {"All": together})
    return {task: max(result[task] for result in results) for task in results[0]}


def collect(name, tasks, count, row_count):
    """By task: questions, the same as examples of moving, and rows as such examples."""
    source, questions, episodes, rows = open_generated(name, "active"), *(defaultdict(list) for _ in range(3))
    for round_, task in itertools.product(range(max(count, row_count)), tasks):
        index = round_ * len(source.spec.tasks) + source.spec.tasks.index(task)
        if round_ < count:
            question = source.question(ROWS_FROM + index)
            questions[question.task].append(question)
            moves = not suffices(question.shown_views, question.evidence.sufficient)
            episodes[question.task].append((move_features(question.text, question.options, question.num_views), moves))
        if round_ < row_count:
            _, row = single_view_row(source.spec, index)
            moves = row["options"][row["answer"]] == EXPLORE_OPTION
            rows[row["question_name"]].append((move_features(row["question"], row["options"].values(), 0), moves))
    return questions, episodes, rows


def answering(halves, task, ways):
    """Guessing, the best classifier's accuracy, the p-value of even letters, and how often abstention is right."""
    models = [
        (LogisticRegression(C=0.1, max_iter=300), False),
        (LogisticRegression(C=0.1, max_iter=300), True),
        (RandomForestClassifier(60, min_samples_leaf=5, random_state=0), False),
    ]
    best = max(np.mean([accuracy(*model, halves[a][task], halves[b][task]) for a, b in ways]) for model in models)
    questions = [question for _, b in ways for question in halves[b][task]]
    offered = sum(map(bool, questions[0].options))
    abstains = np.mean([q.answer == q.evidence.abstention for q in questions])
    guessing = (1 - abstains) / (offered - bool(questions[0].evidence.abstention))
    counts = [Counter(q.answer for q in questions)[letter] for letter in "ABCDE"[:offered]]
    return guessing, best, chisquare(counts).pvalue, abstains


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--level", choices=list(LEVELS), default="normal")
    parser.add_argument("--count", type=int, default=2000, help="questions per task, to train on and again to test on")
    parser.add_argument("--rows", type=int, help="the same for single-view rows; as many as --count by default")
    parser.add_argument("--both-ways", action="store_true", help="also train on the second half and test on the first")
    parser.add_argument("--seed", type=int, default=0, help="of the first half's scenes; the second's is one more")
    parser.add_argument("--task", action="append", help="only this one; all of the level's by default")
    args = parser.parse_args()
    tasks, ways = args.task or LEVELS[args.level].tasks, [(0, 1), (1, 0)][: 1 + args.both_ways]
    names = (f"generated:{args.level}/train?seed={args.seed + half}" for half in (0, 1))
    collected = (collect(name, tasks, args.count, args.rows or args.count) for name in names)
    questions, *examples = zip(*collected, strict=True)
    episodes, rows = (move_auc(halves, tasks, ways) for halves in examples)
    figures = {task: answering(questions, task, ways) for task in tasks}
    passed = all(best - guessing <= 0.05 and even > 0.001 for guessing, best, even, _ in figures.values())
    figures["All"] = np.mean(list(figures.values()), axis=0)

    columns = "task", "guessing", "best text-only", "gain", "p (even)", "abstention right", "AUC, episodes", "AUC, rows"
    print("| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    for task, (guessing, best, even, abstains) in figures.items():
        cells = f"{guessing:.1%} | {best:.1%} | {100 * (best - guessing):+.1f} | {f'{even:.2f}' * (task != 'All')}"
        print(f"| {task} | {cells} | {abstains:.1%} | {episodes[task]:.3f} | {rows[task]:.3f} |")
    if args.level in ("search", "lifelike"):
        passed &= max(episodes["All"], rows["All"]) <= 0.55
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
