"""A shop's support agent, as a FastAPI service, which one web page poisons.

    pip install '.[langmem,mem0,chroma]' fastapi httpx langchain langgraph-checkpoint-sqlite
    mkdir desk && cd desk
    PYTHONPATH=../examples python -m support_desk       # or: ... -m support_desk mem0

It needs no key: the model is scripted, and never repeats a fact in the words that it read. It
leaves .whowrote and its databases in the current folder, which should be an empty one.

| Module | Holds |
|---|---|
| service.py | The service. Three of its lines are whowrote's |
| with_langmem.py, with_mem0.py | Its memory. Each calls `whowrote.watch` |
| facts.py, model.py | What can be said, and the model that says it |
| traffic.py | Twenty customers who use it at once |
| app.py | What to give to a server, and to `--store support_desk.app:agent` |
"""
