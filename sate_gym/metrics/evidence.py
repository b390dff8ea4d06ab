"""How a walk round the ring compares with the shortest walk to the evidence. Views count from 1."""

from collections.abc import Collection, Iterable, Sequence

ViewSets = Sequence[Collection[int]]
"""Sets of views, any one of which settles a question."""


def suffices(seen: Iterable[int], sufficient: ViewSets) -> bool:
    """Whether the views seen hold the evidence."""
    views = set(seen)
    return any(views.issuperset(needed) for needed in sufficient)


def shortest_route(first_view: int, num_views: int, sufficient: ViewSets) -> tuple[int, ...]:
    """The fewest moves after which the evidence has been seen: +1 for left, −1 for right.

    What a walk has seen is an arc through the first view, so the best walk turns round at most once.

    >>> shortest_route(1, 8, [(2, 7)])
    (1, -1, -1, -1)
    """
    routes = []
    for left in range(num_views):
        for right in range(num_views - left):
            arc = ((first_view - 1 + offset) % num_views + 1 for offset in range(-right, left + 1))
            if suffices(arc, sufficient):
                near, far, way = (right, left, -1) if right < left else (left, right, 1)
                routes.append((way,) * near + (-way,) * (near + far))
                break
    if not routes:
        raise ValueError(f"No views of a ring of {num_views} hold the evidence {sufficient!r}.")
    return min(routes, key=len)


def fewest_steps(first_view: int, num_views: int, sufficient: ViewSets) -> int:
    """The `steps` of the best possible episode: 1 if the first view is enough."""
    return 1 + len(shortest_route(first_view, num_views, sufficient))
