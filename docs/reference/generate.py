"""Writes the pages of this folder from the headers, the Python package and contents.toml.

It reads C++ by its indentation, which clang-format fixes, so it needs no compiler.

A `///` comment describes the declaration under it, and the later overloads that have no comment.
It is Markdown, in which `docs/PAGE.md` and public names in backticks become links. A line of it
may be one of these:

    @private             It is not public, or is an overload that tells the reader nothing new.
    @ditto               It shares the text of the member before it.
    @show TEXT           The reader sees TEXT in place of the declaration.
    @members A B -name   It has the members of the classes A and B in `detail`, but for `name`.
"""

import argparse
import ast
import re
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import tomllib

BANNER = "<!-- generate.py writes this page. Edit the headers' comments or contents.toml. -->"
MACRO = re.compile(r"((?:^///.*\n)*)(?:^#if.*\n)?^#define (\w+)(\(.*?\))?(?:.*\\\n)*.*\n", re.M)
COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|\s*//.*')
LAST_LINE = re.compile(r"(?!requires).*[;}]|TABI_\w+\(.*\)|(inline )?namespace .*\{")
CLASS = re.compile(r"(?:class|struct|enum class) ([\w:]+)(?:<(?:\w+::)*(\w+))?")
NOISE = re.compile(r"\b(?:TABI_[A-Z_]+|inline|typename) | TABI_[A-Z_]+\b|\[\[.*?\]\] ?")
# What only tabi can call, and what only the compiler reads.
INTERNAL = re.compile(r"\b(?:Unchecked|From<H>|Failure) \w+[,)]|^static_assert|^using (?!\w+ =)")


@dataclass
class Declaration:
    name: str
    place: str
    text: str
    template: str = ""
    comment: list[str] = field(default_factory=list)
    members: list["Declaration"] = field(default_factory=list)
    is_forward: bool = False

    def directive(self, word: str) -> list[str]:
        return [line[len(word) + 2 :] for line in self.comment if line.startswith(f"@{word}")]

    @property
    def prose(self) -> str:
        return "\n".join(line for line in self.comment if not line.startswith("@")).strip("\n")


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip())


def without_comment(line: str) -> str:
    return COMMENT.sub(lambda match: match[1] or "", line)


def statements(lines: list[str], indent: int) -> Iterator[list[str]]:
    """Splits a scope into declarations, and single lines for all that lies between them."""
    current: list[str] = []
    for line in filter(str.strip, lines):
        last = without_comment(current[-1]).strip() if current else ""
        has_ended = LAST_LINE.fullmatch(last)
        continues = indent_of(line) > indent or re.match(r" *[{}](?!  // namespace)", line)
        if has_ended and not continues:
            yield current
            current = []
        if not current and re.match(r" *(//|/\*|(public|protected|private):)", line):
            yield [line]
        else:
            current.append(line)
    if current:
        yield current


def up_to(text: str, stop: str, brackets: str) -> int:
    """The position of the first match of `stop` that lies outside the brackets."""
    depth = 0
    for match in re.finditer(f"({stop})|[{brackets}]", text):
        if depth == 0 and match[1]:
            return match.start()
        depth += (match[0] == brackets[0]) - (match[0] == brackets[1])
    return len(text)


def name_in(text: str) -> str:
    if found := CLASS.match(text):
        specialised = found[2] and not found[1].startswith("fmt::")
        return f"{found[1]}<{found[2]}>" if specialised else found[1]
    if found := re.search(r'operator(?:\(\)|""\w+|[^(]+)', text):
        return found[0].removeprefix('operator""')
    words = re.findall(r"[\w:~]+", re.split(r"\(| = ", text.replace("decltype(auto)", "auto"))[0])
    return str(words[-1]) if words else ""


def declaration(lines: list[str], comment: list[str], place: str) -> Declaration:
    source = "\n".join(map(without_comment, lines))
    source = re.sub(r"^( +)requires\b.*(?:\n\1 .*)*", "", source, flags=re.M)
    source = re.sub(r"/\*(\w+)\*/", r"\1", " ".join(source.split()))
    source = re.sub(r"([(<]) (?=[\w.])", r"\1", NOISE.sub("", source))
    split = up_to(source, "(?<=>) ", "<>") if source.startswith("template <") else 0
    template, rest = source[:split], source[split:].lstrip()
    is_class = CLASS.match(rest) is not None
    end = up_to(rest, "[{;]" if is_class else "[{;]| : ", "()")
    text = rest[:end].strip()
    made = Declaration(name_in(text).replace("Basic", ""), place, text, template, comment)
    made.is_forward = is_class and rest[end:] == ";"
    opening = next((i for i, line in enumerate(lines) if line.endswith("{")), None)
    if text.startswith("enum class"):
        made.members = enumerators("\n".join(lines), place)
    elif is_class and opening is not None:
        body = lines[opening + 1 : -1]
        scope = declarations(body, indent_of(lines[0]) + 2, place, text.startswith("struct"))
        made.members = [member for member, is_public in scope if is_public]
    return made


def enumerators(source: str, place: str) -> list[Declaration]:
    body = re.sub(r"(?<!/)//(?!/).*", "", source[source.index("{") + 1 : source.rindex("}")])
    return [
        Declaration(name, place, name, comment=re.findall(r"/// (.*)", comment))
        for comment, name in re.findall(r"((?:\s*///.*)*)\s*(\w+)[^,]*", body)
    ]


def declarations(
    lines: list[str], indent: int, place: str, is_public: bool
) -> Iterator[tuple[Declaration, bool]]:
    comment: list[str] = []
    namespaces: list[str] = []
    for statement in statements(lines, indent):
        first = statement[0].strip()
        if first.startswith("///"):
            comment.append(first[4:])
        elif first in ("public:", "protected:", "private:"):
            is_public = first == "public:"
        elif re.match(r"(inline |}  // )?namespace [^=]*$", first):
            name = re.split(r"namespace ", first)[1].removesuffix(" {")
            if first.startswith("namespace"):
                namespaces.append(name)
            elif first.startswith("}") and namespaces and namespaces[-1].startswith(name):
                namespaces.pop()
            scope = "::".join(namespaces)
            is_public = scope.startswith("tabi") and "detail" not in scope
        elif not re.match(r"//|/\*|TABI_\w+\(.*\)$|friend [^(]*;", first):
            made = declaration(statement, comment, place)
            comment = []
            if not made.directive("private") and not INTERNAL.search(made.text):
                yield made, is_public or made.name.startswith("fmt::")


class Headers:
    """The declarations of a folder of headers, by name. A header comes after those it includes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.public: dict[str, list[Declaration]] = {}
        self.detail: dict[str, list[Declaration]] = {}
        self.seen = {"tabi/abi.h"}  # its comments are its reference
        for path in sorted(folder.rglob("*.h*")):
            self.read(path.relative_to(folder).as_posix())

    def read(self, place: str) -> None:
        if place in self.seen:
            return
        self.seen.add(place)
        source = (self.folder / place).read_text(encoding="utf-8")
        for included in re.findall(r'^#include "(tabi/.*?)"(?!.*cycle)', source, re.M):
            self.read(included)
        for comment, name, parameters in MACRO.findall(source):
            lines = [line[4:] for line in comment.splitlines()]
            if f"#undef {name}\n" not in source and "@private" not in lines:
                macro = Declaration(name, place, f"#define {name}{parameters}", comment=lines)
                self.public.setdefault(name, []).append(macro)
        code = re.sub(r"^#.*\n", "", MACRO.sub("", source), flags=re.M)
        for made, is_public in declarations(code.splitlines(), 0, place, False):
            if not is_public:
                self.detail.setdefault(made.name.partition("<")[0], []).append(made)
            elif "::" not in made.name.removeprefix("fmt::") and "/impl/" not in place:
                self.public.setdefault(made.name, []).append(made)


@dataclass
class Block:
    """Declarations, as the reader sees them, and the text that they share."""

    declarations: list[Declaration]
    prose: str


def anchor(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def entry_of(spec: str) -> tuple[str, list[str]]:
    """The heading and the names of `"name"`, or of `"Heading: name name"`."""
    heading, _, names = spec.partition(": ")
    return heading, (names or heading).split()


def fenced(code: str, language: str = "cpp") -> str:
    return f"```{language}\n{code}\n```"


def laid_out(each: Declaration) -> str:
    text = each.text + ("" if each.text.startswith("#") else ";")
    if len(text) > 100 and "(" in text:
        start, _, parameters = text.partition("(")
        text = f"{start}(\n    " + ",\n    ".join(parameters.split(", "))
    separator = " " if len(each.template + text) < 80 else "\n"
    return f"{each.template}{separator}{text}".lstrip()


class Writer:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.contents = tomllib.loads((root / "docs/reference/contents.toml").read_text("utf-8"))
        self.headers = Headers(root / "include")
        self.problems: list[str] = []
        self.links: dict[str, str] = {}
        self.classes: list[Declaration] = []  # those whose members are shown
        for page in self.contents["page"]:
            for group in page["group"]:
                for heading, names in map(entry_of, group["names"]):
                    for name in names:
                        key = f"{group['module']}.{name}" if "module" in group else name
                        self.links[key] = f"{page['file']}#{anchor(self.title(group, heading))}"

    @staticmethod
    def title(group: dict[str, Any], heading: str) -> str:
        return f"{group.get('module', 'tabi')}.{heading}".removeprefix("tabi.")

    def complain(self, about: Declaration, problem: str) -> None:
        self.problems.append(f"include/{about.place}: {about.name} {problem}")

    def shown(self, each: Declaration) -> list[Declaration]:
        if texts := each.directive("show"):
            if not any(each.name.partition("<")[0].lower() in text.lower() for text in texts):
                self.complain(each, "has a @show of something else")
            return [replace(each, template="", text=text) for text in texts]
        parts = [each.template, each.text]
        for pattern, spelling in self.contents["spellings"]:
            parts = [re.sub(pattern, spelling, part) for part in parts]
        if "detail::" in "".join(parts):
            self.complain(each, "shows a name from detail; add a @show or a spelling")
        if not each.name:
            self.complain(each, f"(after `{each.template}`) could not be read")
        return [replace(each, template=parts[0], text=parts[1])]

    def members(self, owner: Declaration) -> list[Declaration]:
        self.classes.append(owner)
        members = list(owner.members)
        words = " ".join(owner.directive("members")).split()
        own_name = owner.name.partition("<")[0]
        for word in (word for word in words if not word.startswith("-")):
            if word not in self.headers.detail:
                self.complain(owner, f"has the members of {word}, which is not in detail")
            for base in self.headers.detail.get(word, []):
                self.classes.append(base)
                for member in (m for m in base.members if f"-{m.name}" not in words):
                    text = re.sub(rf"\b{word}\b", own_name, member.text)
                    name = own_name if member.name == word else member.name
                    members.append(replace(member, name=name, text=text))
        copies = (
            rf"~|^(\w+& operator=|\w+)\((const )?(Basic)?{own_name}&{{0,2}}( other)?\)(?!.*delete)"
        )
        members = [
            m for m in members if f"-{m.name}" not in words and not re.search(copies, m.text)
        ]
        return sorted(members, key=lambda member: member.name != own_name)

    def blocks(self, all_of: list[Declaration], are_members: bool) -> list[Block]:
        """Outside a class, every declaration without a comment shares the text before it."""
        blocks: list[Block] = []
        latest: dict[str, Block] = {}
        seen: set[str] = set()
        described = {each.template + each.text for each in all_of if each.prose}
        for each in all_of:
            if not each.comment and each.template + each.text in described:
                continue  # the definition of what is declared elsewhere
            fresh = [one for one in self.shown(each) if one.template + one.text not in seen]
            seen.update(one.template + one.text for one in fresh)
            if each.prose:
                blocks.append(Block([], each.prose))
            elif each.name in latest and not each.directive("ditto"):
                latest[each.name].declarations += fresh
                continue
            elif not blocks or (are_members and blocks[-1].prose and not each.directive("ditto")):
                blocks.append(Block([], ""))
            blocks[-1].declarations += fresh
            latest[each.name] = blocks[-1]
        return [block for block in blocks if block.declarations]

    def markdown(self, prose: str, linked: set[str]) -> str:
        """Links each public name that is not in `linked` yet."""

        def link(match: re.Match[str]) -> str:
            target = self.links.get(match[1])
            if target is None or target in linked:
                return match[0]
            linked.add(target)
            return f"[{match[0]}]({target})"

        paragraphs = []
        for paragraph in prose.split("\n\n"):
            if paragraph.startswith("    "):
                paragraphs.append(fenced(textwrap.dedent(paragraph)))
            else:
                text = re.sub(r"`([^`]*)`", link, " ".join(paragraph.split()))
                paragraphs.append(re.sub(r"\bdocs/([\w/-]+\.md)", r"[\g<0>](../\1)", text))
        return "\n\n".join(paragraphs)

    def cpp_entry(self, names: list[str]) -> Iterator[str]:
        found: list[Declaration] = []
        for name in names:
            same = [each for each in self.headers.public.get(name, []) if not each.is_forward]
            if not same:
                self.problems.append(f"contents.toml: {name} is in no header")
            elif len(same) == 2 and "Basic" in same[0].text + same[1].text and "::" not in name:
                # The reader writes the alias, and the class behind it has the members.
                behind, alias = sorted(same, key=lambda each: each.text.startswith("using"))
                comment = alias.comment + behind.comment
                same = [replace(behind, template=alias.template, comment=comment)]
            found += same
        if found and not found[0].prose:
            self.complain(found[0], "has no /// comment")
        linked = {self.links[names[0]]}
        for block in self.blocks(found, are_members=False):
            yield fenced("\n".join(map(laid_out, block.declarations)))
            yield self.markdown(block.prose, linked)
            members = [m for each in found if each.prose == block.prose for m in self.members(each)]
            bullets = self.blocks(members, are_members=True)
            yield "\n".join(self.bullet(member, linked) for member in bullets)

    def bullet(self, block: Block, linked: set[str]) -> str:
        lines = [f"`{f'{each.template} {each.text}'.strip()}`" for each in block.declarations]
        prose = [self.markdown(block.prose, linked)] if block.prose else []
        if all(re.fullmatch(r"`\w+`", line) for line in lines):
            return "- " + ": ".join([", ".join(lines), *prose])
        return "- " + textwrap.indent("\\\n".join(lines + prose), "  ").lstrip()

    def python_names(self, module: str) -> dict[str, tuple[ast.stmt, str]]:
        """The public definitions of a module, each with its doc string."""
        files = (
            ["_core.pyi", "_calls.py", "__init__.py"] if module == "tabi" else [f"{module[5:]}.py"]
        )
        if module == "tabi.testing":
            files = [f"testing/{name}.py" for name in ("_contract", "_report", "__init__")]
        found: dict[str, tuple[ast.stmt, str]] = {}
        exported: list[str] = []
        for file in files:
            body = ast.parse((self.root / "python/tabi" / file).read_text("utf-8")).body
            for node, after in zip(body, [*body[1:], None], strict=True):
                match node, after:
                    case ast.FunctionDef() | ast.ClassDef() as named, _:
                        found[named.name] = node, ast.get_docstring(named) or ""
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found[name] = node, text
                    case ast.Assign([ast.Name("__all__")], value), _:
                        exported = ast.literal_eval(value)
        return {name: found[name] for name in exported or found if not name.startswith("_")}

    def python_entry(self, module: str, name: str) -> Iterator[str]:
        if name not in (names := self.python_names(module)):
            self.problems.append(f"contents.toml: {name} is not in {module}")
            return
        node, text = names[name]
        yield fenced(python_signature(node), "python")
        yield self.markdown(text, {self.links[f"{module}.{name}"]})

    def page(self, page: dict[str, Any]) -> Iterator[str]:
        yield f"# {page['title']}"
        yield self.markdown(f"{page['text'].strip()} {self.contents['preface']}", set())
        for group in page["group"]:
            yield f"## {group['title']}"
            start = f"Include `<tabi/{group['header']}>`." if "header" in group else ""
            yield self.markdown(f"{start} {group.get('text', '')}".strip(), set())
            for heading, names in map(entry_of, group["names"]):
                yield "### " + self.title(group, heading).replace("<", "\\<")
                if "module" in group:
                    yield from self.python_entry(group["module"], heading)
                else:
                    yield from self.cpp_entry(names)

    def index(self) -> str:
        rows = ["| Page | Subject | From | Names |", "|---|---|---|---|"]
        for page in self.contents["page"]:
            cell = f"[{page['title']}]({page['file']})"
            for group in page["group"]:
                source = group.get("module") or f"<tabi/{group['header']}>"
                prefix = f"{source}." if "module" in group else ""
                links = [
                    f"[`{heading if len(names) == 1 else name}`]({self.links[prefix + name]})"
                    for heading, names in map(entry_of, group["names"])
                    for name in names
                ]
                rows.append(f"| {cell} | {group['title']} | `{source}` | {', '.join(links)} |")
                cell = ""
        return str(self.contents["index"]).replace("{names}", "\n".join(rows)).strip()

    def check_coverage(self) -> None:
        for name, (first, *_) in self.headers.public.items():
            if name not in self.links and name not in self.contents["private"]:
                self.complain(first, "is neither in contents.toml nor marked @private")
        shown = {each.name.partition("<")[0] for each in self.classes}
        for each in self.classes:
            base = each.text.partition(" : public ")[2].removeprefix("detail::")
            name = base.partition("<")[0]
            for alias in self.headers.detail.get(name, []):
                name = re.sub(r"^using \w+ = (\w+).*|.*", r"\1", alias.text, count=1) or name
            is_computed = re.search(r">::\w+$", base)
            if name and name in self.headers.detail and name not in shown and not is_computed:
                self.complain(each, f"inherits from {name}, which no @members names")
        for path in sorted((self.root / "python/tabi").glob("[a-z]*.py")):
            self.check_python(f"tabi.{path.stem}")
        self.check_python("tabi")

    def check_python(self, module: str) -> None:
        for name in self.python_names(module):
            if f"{module}.{name}" not in self.links:
                self.problems.append(f"python: {module}.{name} is not in contents.toml")

    def pages(self) -> dict[str, str]:
        pages = {"README.md": self.index()}
        for page in self.contents["page"]:
            text = "\n\n".join(filter(None, self.page(page)))
            anchors = [anchor(heading) for heading in re.findall(r"^#+ (.*)", text, re.M)]
            for twice in sorted({each for each in anchors if anchors.count(each) > 1}):
                self.problems.append(f"{page['file']}: two headings have the anchor {twice}")
            pages[page["file"]] = text.replace(f"]({page['file']}#", "](#")
        self.check_coverage()
        return {file: f"{BANNER}\n\n{text}\n" for file, text in pages.items()}


def is_shown(member: ast.stmt) -> bool:
    """A constructor whose parameters are private is not for users."""
    if not isinstance(member, ast.FunctionDef):
        return not isinstance(member, ast.Expr)
    names = [member.name, *(each.arg for each in member.args.args)]
    return member.name != "__repr__" and not any(re.match("_[a-z]", name) for name in names)


def python_signature(node: ast.stmt) -> str:
    if isinstance(node, ast.ClassDef):
        bases = f"({', '.join(map(ast.unparse, node.bases))})" if node.bases else ""
        members = [python_signature(each) for each in node.body if is_shown(each)]
        return f"class {node.name}{bases}:\n" + textwrap.indent("\n".join(members) or "...", "    ")
    if not isinstance(node, ast.FunctionDef):
        return re.sub(r" = .*\b_[A-Z].*", "", ast.unparse(node))
    returns = ast.unparse(node.returns) if node.returns else "None"
    if node.decorator_list:
        return f"{node.name}: {returns}  # read-only"
    parameters = ast.unparse(node.args).replace("=", " = ")
    if len(node.name + parameters + returns) > 85:
        each = re.split(r", (?=\w+:|[*/])", parameters)
        parameters = "".join(f"\n    {one}," for one in each) + "\n"
    return f"def {node.name}({parameters}) -> {returns}"


def run(root: Path, check: bool) -> list[str]:
    """Writes or compares the pages, and gives what is wrong."""
    writer = Writer(root)
    for file, text in writer.pages().items():
        path = root / "docs/reference" / file
        if not check:
            path.write_bytes(text.encode())
        elif not path.exists() or path.read_text("utf-8") != text:
            writer.problems.append(f"docs/reference/{file} is out of date; run generate.py")
    return writer.problems


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Writes the pages of the reference.")
    parser.add_argument("--check", action="store_true", help="write nothing; fail if they differ")
    sys.exit("\n".join(run(Path(__file__).resolve().parents[2], parser.parse_args().check)) or 0)
