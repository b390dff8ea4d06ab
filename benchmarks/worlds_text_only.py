"""Can generated questions be answered without looking? Trains on `train` and tests on questions from other scenes.

    python benchmarks/worlds_text_only.py [--level normal] [--count 2000]

Three classifiers score each option from the text alone, and the best of them is held against guessing among the
factual options. Exits with 1 if one gains more than 5 points, or if the answer letters are uneven.
"""

import argparse
import re
import sys
from collections import Counter, defaultdict

import numpy as np
from scipy.stats import chisquare
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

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


def by_task(spec, total):
    source, questions = open_generated(spec, "active"), defaultdict(list)
    for index in range(total):
        question = source.question(index)
        questions[question.task].append(question)
    return questions


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--level", choices=list(LEVELS), default="normal")
    parser.add_argument("--count", type=int, default=2000, help="questions per task, to train on and again to test on")
    args = parser.parse_args()
    total = args.count * len(LEVELS[args.level].tasks)
    train, test = (by_task(f"generated:{args.level}/train?seed={seed}", total) for seed in (0, 1))

    print("| task | guessing | best text-only | gain | letters | p (even) | abstention right |\n" + "|---" * 7 + "|")
    passed = True
    for task, questions in test.items():
        models = [
            (LogisticRegression(C=0.1, max_iter=300), False),
            (LogisticRegression(C=0.1, max_iter=300), True),
            (RandomForestClassifier(60, min_samples_leaf=5, random_state=0), False),
        ]
        best = max(accuracy(model, crossed, train[task], questions) for model, crossed in models)
        offered = sum(map(bool, questions[0].options))
        abstains = np.mean([q.answer == q.evidence.abstention for q in questions])
        guessing = (1 - abstains) / (offered - bool(questions[0].evidence.abstention))
        counts = [Counter(q.answer for q in questions)[letter] for letter in "ABCDE"[:offered]]
        letters, even = " ".join(f"{count / len(questions):.1%}" for count in counts), chisquare(counts).pvalue
        gain = 100 * (best - guessing)
        print(f"| {task} | {guessing:.1%} | {best:.1%} | {gain:+.1f} | {letters} | {even:.2f} | {abstains:.1%} |")
        passed &= gain <= 5 and even > 0.001
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
