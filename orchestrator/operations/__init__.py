"""What a user does to a run. The front ends call these modules, and draw what they return.

`start` and `resume` open a run with `open`, and hand it to `execute`. That takes each step in turn: `listing` finds its
items, and `step` puts its parts together and runs the loop. Most other modules are named after their command.
"""
