"""What each statement of a test file is, and which of them may be added to one."""

import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from msgspec import Struct

from handrail.verify.syntax import field, parts, text, walk

if TYPE_CHECKING:
    from tree_sitter import Node


class Meaning(Struct, frozen=True):
    """What adding a statement does, if it does no more than define things."""

    names: tuple[str, ...] = ()
    """The names that it binds, which must be new to the file."""
    title: str | None = None
    """A test's title, where tests are calls."""


Import = tuple[str, str]
"""A bound name, and where it comes from. The name is empty if only side effects are wanted."""

_PYTHON_MAGIC = re.compile(
    r"(?i:set_?up|tear_?down|async(?:set|tear))\w*|pytestmark|pytest_\w+|load_tests|__\w+__"
    r"|collect_ignore\w*|run|debug|skipTest|subTest|fail\w*|_call\w+"
)
_PYTHON_EFFECTS = re.compile(
    r"(?:^|\.)(?:(?:importor)?skip|xfail|_?exit|quit|setattr|delattr|exec|eval|globals|vars"
    r"|__import__|patch|start|register\w*|insert|update|setdefault|putenv|chdir|reload)$"
)
_JS_EFFECTS = re.compile(
    r"^(?:jest|vi|mock|sinon|t\.mock)\.(?!fn$)|^expect\.(?:extend|add)|^process\.(?!cwd$)|^eval$"
    r"|^(?:Object|Reflect)\.(?:assign|define|set)|^(?:before|after)(?:All|Each)?$"
)
_JS_TEST = re.compile(r"(?:test|it|describe|suite|context|specify)\b")
_JS_FOCUS = re.compile(r"\.only\b|^(?:fit|fdescribe)$")
_JS_FUNCTIONS = ("arrow_function", "function_expression", "function_declaration", "class_body")
_RUST_NAMED = ("function", "struct", "enum", "const", "static", "type", "trait", "mod")


def statements(block: "Node") -> list[list["Node"]]:
    """A block's statements. Each ends a list, which starts with its Rust attributes."""
    found: list[list[Node]] = [[]]
    for child in parts(block):
        if child.is_named:
            found[-1].append(child)
            if child.type != "attribute_item":
                found.append([])
    return [statement for statement in found if statement]


def imports(node: "Node") -> set[Import] | None:
    """What an import binds; None for any other statement."""
    if node.type == "import_from_statement" or node.child_by_field_name("name") is not None:
        return _python_imports(node)
    if node.type == "import_statement":
        return _bindings(node, field(node, "source"))
    if node.type in ("lexical_declaration", "variable_declaration") and len(parts(node)) == 2:
        declared = parts(node)[1]
        value, name = field(declared, "value"), declared.child_by_field_name("name")
        if name and re.fullmatch(r"require\([\"'][^\"']+[\"']\)", value):
            return _bindings(name, value)
    if node.type == "import_declaration":
        specs = [spec for spec in walk(node) if spec.type == "import_spec"]
        return {(_go_name(spec), field(spec, "path")) for spec in specs}
    if node.type == "use_declaration":
        return set(_rust_uses(node.child_by_field_name("argument"), ""))
    return None


def holds_tests(block: "Node") -> bool:
    """Whether this is a file, a class, a module or a suite, and not the body of one test."""
    owner = block.parent
    if owner is None or owner.type in ("class_definition", "mod_item"):
        return block.type in ("module", "program", "source_file", "block", "declaration_list")
    call = owner.parent and owner.parent.parent
    return bool(
        block.type == "statement_block"
        and call
        and re.match(r"(?:test\.)?(?:describe|suite|context)\b", field(call, "function"))
    )


def holds_cases(node: "Node") -> bool:
    """Whether this is the table of a parametrised test, where a new row is a new case."""
    owner = node.parent
    if owner is None:
        return False
    if node.type == "literal_value":
        return bool(re.match(r"(?:\[\]|map\[string\])\s*struct\b", field(owner, "type")))
    if node.type not in ("list", "array") or owner.parent is None:
        return False
    called = field(owner.parent, "function")
    return called.endswith((".parametrize", ".each", ".for")) and (
        node.type == "array" or node != owner.named_children[0]
    )


def meaning(language: str, statement: list["Node"]) -> Meaning | None:
    """None for a statement that could change what the other tests do."""
    return _MEANINGS[language](statement[-1])


def _python(node: "Node") -> Meaning | None:
    if node.type == "expression_statement":
        inner = node.children[0]
        left = inner.child_by_field_name("left")
        if inner.type == "string":
            return Meaning()
        if inner.type != "assignment" or left is None or left.type != "identifier":
            return None
        name = text(left)
    elif node.type in ("function_definition", "class_definition", "decorated_definition"):
        name = field(node.child_by_field_name("definition") or node, "name")
    elif node.type == "if_statement" and field(node, "condition").startswith("__name__ =="):
        return Meaning()
    else:
        return None
    if _PYTHON_MAGIC.fullmatch(name) or any(map(_python_acts, _python_at_import(node))):
        return None
    return Meaning((name,))


def _python_at_import(node: "Node") -> Iterator["Node"]:
    """What is evaluated on import. A new class may have fixtures and set-up of its own."""
    stack = [(node, False)]
    while stack:
        current, in_class = stack.pop()
        if not (in_class and current.type == "keyword_argument"):
            yield current
        body = current.child_by_field_name("body")
        lazy = current.type in ("function_definition", "lambda")
        in_class = in_class or current.type == "class_definition"
        stack += [(child, in_class) for child in current.children if not (lazy and child == body)]


def _python_acts(node: "Node") -> bool:
    if node.type == "keyword_argument":
        name = field(node, "name")
        fixture = node.parent and node.parent.parent and field(node.parent.parent, "function")
        renames = name == "name" and str(fixture).endswith("fixture")
        return renames or (name == "autouse" and field(node, "value") != "False")
    if node.type in ("assignment", "augmented_assignment"):
        return not field(node, "left").isidentifier()
    if node.type == "call" and node.parent and node.parent.type != "decorator":
        called = field(node, "function")
        return ".mark." not in called and bool(_PYTHON_EFFECTS.search(called))
    return node.type in ("raise_statement", "delete_statement", "dictionary_splat")


def _python_imports(node: "Node") -> set[Import] | None:
    if node.type not in ("import_statement", "import_from_statement"):
        return None
    module = field(node, "module_name")
    return {
        (field(name, "alias") or text(name), f"{module}:{field(name, 'name') or text(name)}")
        for name in node.children_by_field_name("name")
    } or {("*", module)}


def _javascript(node: "Node") -> Meaning | None:
    if any(map(_js_focuses, walk(node))):
        return None
    if node.type == "expression_statement":
        call = node.children[0]
        call = call.children[-1] if call.type == "await_expression" else call
        called, arguments = field(call, "function"), call.child_by_field_name("arguments")
        if not _JS_TEST.match(called) or re.match(r"\w+\.(?:before|after|use|mock)", called):
            return None
        titles = arguments.named_children if arguments else []
        return Meaning(title=text(titles[0]).strip("\"'`") if titles else "")
    if node.type in ("lexical_declaration", "variable_declaration"):
        patterns = [child.child_by_field_name("name") for child in node.named_children]
        names = tuple(name for each in patterns if each for name, _ in _bindings(each, ""))
        return None if _js_acts(node) else Meaning(names)
    if node.type.endswith("_declaration") and field(node, "name"):
        return Meaning((field(node, "name"),))
    return None


def _js_focuses(node: "Node") -> bool:
    if node.type == "pair":
        return field(node, "key").strip("\"'") == "only" and field(node, "value") != "false"
    if node.type in ("member_expression", "subscript_expression"):
        last = field(node, "property") or field(node, "index").strip("\"'`")
        return last == "only" and bool(_JS_TEST.match(text(node)))
    called = field(node, "function") if node.type == "call_expression" else ""
    return called in ("jest.mock", "vi.mock") or bool(_JS_FOCUS.fullmatch(called))


def _js_acts(node: "Node") -> bool:
    if node.type in _JS_FUNCTIONS:
        called_at_once = node.parent is not None and node.parent.type == "parenthesized_expression"
        if not called_at_once:
            return False
    if node.type.endswith("assignment_expression") or _JS_EFFECTS.search(field(node, "function")):
        return True
    return any(map(_js_acts, node.children))


def _bindings(node: "Node", source: str) -> set[Import]:
    source = source.replace("'", '"')
    found = set()
    for part in walk(node):
        owner = part.parent
        if part.type in ("identifier", "shorthand_property_identifier_pattern") and owner:
            renamed = owner.type in ("import_specifier", "pair_pattern")
            if not renamed or part == owner.named_children[-1]:
                found.add((text(part), f"{source}:{text(owner if renamed else part)}"))
    return found or {("", source)}


def _go(node: "Node") -> Meaning | None:
    if node.type == "method_declaration":
        receiver = re.findall(r"\w+", field(node, "receiver"))[-1:]
        is_test = field(node, "name").startswith("Test")
        return Meaning((field(node, "name"),) if is_test else tuple(receiver))
    if node.type == "function_declaration":
        name = field(node, "name")
        return None if name in ("init", "TestMain") else Meaning((name,))
    if node.type in ("var_declaration", "const_declaration", "type_declaration"):
        specs = [spec for spec in walk(node) if spec.type.endswith("_spec")]
        names = tuple(field(spec, "name") for spec in specs)
        return None if "_" in names and node.type == "var_declaration" else Meaning(names)
    return None


def _go_name(spec: "Node") -> str:
    name = field(spec, "name") or field(spec, "path").strip('"').rpartition("/")[2]
    return {"_": "", ".": "*"}.get(name, name)


def _rust(node: "Node") -> Meaning | None:
    if node.type == "impl_item":
        return Meaning((field(node, "type"),))
    if node.type == "macro_definition" or node.type.removesuffix("_item") in _RUST_NAMED:
        return Meaning((field(node, "name"),))
    invoked = text(node).partition("!")[0]
    return Meaning() if invoked.endswith(("proptest", "quickcheck")) else None


def _rust_uses(node: "Node | None", prefix: str) -> Iterator[Import]:
    if node is None:
        return
    if node.type == "scoped_use_list":
        yield from _rust_uses(node.child_by_field_name("list"), f"{prefix}{field(node, 'path')}::")
    elif node.type == "use_list":
        for child in node.named_children:
            yield from _rust_uses(child, prefix)
    else:
        path = prefix + (field(node, "path") if node.type == "use_as_clause" else text(node))
        yield field(node, "alias") or path.removesuffix("::self").rpartition("::")[2], path


_MEANINGS: dict[str, Callable[["Node"], Meaning | None]] = {
    "python": _python,
    "javascript": _javascript,
    "go": _go,
    "rust": _rust,
}
