"""Keeps the interpreter and some of its C modules busy: workload.py SECONDS."""
import ast
import inspect
import json
import pickle
import re
import sys
import time

source: str = inspect.getsource(json.decoder)
while time.process_time() < float(sys.argv[1]):
    tree: ast.AST = ast.parse(source)
    words: list[str] = sorted(re.findall(r"\w+", ast.dump(tree)), key=str.lower)
    pickle.loads(pickle.dumps(json.loads(json.dumps({word: [len(word)] for word in words}))))
