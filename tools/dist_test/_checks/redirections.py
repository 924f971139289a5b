"""Reads what a statement's redirections mean for its last command."""

import dataclasses
from collections.abc import Iterator, Sequence

from tree_sitter import Node

from dist_test._checks.expansion import source_of

_CHAINS = ("list", "pipeline", "negated_command")


@dataclasses.dataclass(frozen=True)
class Redirections:
    """The redirections of a statement, sorted out of its syntax tree.

    tree-sitter attaches a redirection to a whole chain, and later arguments to the redirection.

    Attributes:
        command: What they apply to.
        arguments: Those of the command that stand after one of them.
        outputs: The files that are written, each with whether it is appended to.
        heredoc: The redirection that has one.
    """

    command: Node
    arguments: Sequence[Node]
    outputs: Sequence[tuple[Node, bool]]
    heredoc: Node | None

    @property
    def piped_to(self) -> Sequence[Node]:
        """The rest of the pipeline in `cat <<EOF | bash`."""
        after = self.heredoc.named_children if self.heredoc else ()
        stages = next((each.named_children for each in after if each.type == "pipeline"), [])
        return stages[0].named_children if stages and stages[0].type == "pipeline" else stages

    @property
    def chained(self) -> tuple[bool, Node] | None:
        """For `cat <<EOF && next`, whether that is `&&` or `||`, and `next`."""
        right = self.heredoc.child_by_field_name("right") if self.heredoc else None
        return (source_of(right.prev_sibling) == "&&", right) if right else None


def of(statement: Node, body: Node) -> Redirections:
    redirects = statement.children_by_field_name("redirect")
    heredoc = next((each for each in redirects if each.type == "heredoc_redirect"), None)
    arguments = heredoc.children_by_field_name("argument") if heredoc else []
    outputs = []
    for each in (*redirects, *(heredoc.children_by_field_name("redirect") if heredoc else ())):
        words = each.children_by_field_name("destination")
        sign = next((child.type for child in each.children if not child.is_named), "")
        arguments += words if sign.endswith("-") else words[1:]  # `>&-` takes no file.
        is_of_stdout = source_of(each.child_by_field_name("descriptor")) in ("", "1")
        if words and is_of_stdout and sign in (">", ">>", ">|", "&>", "&>>"):
            outputs.append((words[0], sign.endswith(">>")))
    while body.type in _CHAINS:
        body = body.named_children[-1]
    return Redirections(body, sorted(arguments, key=lambda n: n.start_byte), outputs, heredoc)


def flattened(node: Node) -> Iterator[Node | str]:
    """Yields the commands of a statement, with `&&` or `||` between its pipelines.

    Around a redirection, tree-sitter nests lists and pipelines otherwise than the shell does.
    """
    if node.type in ("list", "pipeline"):
        for child in node.children:
            if child.type in ("&&", "||"):
                yield child.type
            elif child.is_named and child.type != "comment":
                yield from flattened(child)
    elif node.type == "redirected_statement" and (body := node.child_by_field_name("body")):
        found = of(node, body)
        for part in (body, *found.piped_to):
            yield from flattened(part)
        if found.chained:
            yield "&&" if found.chained[0] else "||"
            yield from flattened(found.chained[1])
    else:
        yield node
