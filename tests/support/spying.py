"""Watching the calls that the package makes."""


def counting(monkeypatch, owner, name):
    """Returns a list that gains the arguments of each call."""
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **named: calls.append(given) or real(*given, **named))
    return calls
