"""Shows a docstring's lists of parameters, and its examples, line by line as they are written."""

import griffe


def as_markdown(paragraph):
    if ">>>" in paragraph or " : " in paragraph or "\n---" in paragraph:
        return f"```text\n{paragraph}\n```"
    return paragraph


class AsWritten(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = "\n\n".join(map(as_markdown, obj.docstring.value.split("\n\n")))
