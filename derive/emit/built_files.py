"""Reading a Python file that was built earlier, and that a formatter may have rewritten since."""

import ast
import io
import tokenize

from derive.emit.autodiff.libraries import LIBRARIES
from derive.emit.code.bundle import RUNTIME_HEADING
from derive.emit.code.header import imported_names


def keywords_of(source: str) -> dict[str, set[str]]:
    """Return the names of the arguments of each top-level function."""
    functions = (node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef))
    return {each.name: {a.arg for a in (*each.args.args, *each.args.kwonlyargs)} for each in functions}


def style_of(source: str) -> str | None:
    """Return the style of a built module, from what it imports and holds, or None if it is not Python."""
    try:
        statements = ast.parse(source).body
    except SyntaxError:
        return None
    packages = {module.split()[0].split(".")[0] for module, _ in imported_names(statements).values()}
    if libraries := packages & set(LIBRARIES):
        return min(libraries)
    if "derive" in packages:
        return "linked"
    if RUNTIME_HEADING in source.split("\n"):
        return "standalone"
    return "compact" if "fit" in keywords_of(source) else "textbook"


def model_lines(standalone: str) -> int:
    """Return how many lines of a standalone file come before the runtime."""
    return standalone.split("\n").index(RUNTIME_HEADING) - 1  # a rule stands above the heading


def _content(source: str) -> tuple[object, ...]:
    """Return the imports, the other statements and the comments, without what a formatter may change."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value = ast.Constant(" ".join(str(node.value.value).split()))  # a docstring
    code = [ast.dump(node) for node in tree.body if not isinstance(node, ast.Import | ast.ImportFrom)]
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    comments = sorted(word for t in tokens if t.type == tokenize.COMMENT for word in t.string.split())
    return imported_names(tree.body), code, comments


def is_same_program(found: str, built: str) -> bool:
    """Whether two sources differ in layout, quotes and the order of their imports alone."""
    try:
        return found == built or _content(found) == _content(built)
    except SyntaxError:
        return False
