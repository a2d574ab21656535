"""The workflow's stages. Each file holds a stage's spec, which runs it, and the plan that makes it.

In the order that an utterance meets them: prepare, decode, weights, extract, features, train,
score and studies. job.py says what they share, and planner.py how a spec becomes a job.

The planner imports all of these, so each imports its heavy libraries only when it runs.
"""
