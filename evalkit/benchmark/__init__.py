"""``evalkit benchmark``: frozen tasks, stored scores, and the leaderboard across tasks.

``run.py`` has the flow, top to bottom.
"""
