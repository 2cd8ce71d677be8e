"""The debugger's style sheet, and the handlers that bring clicks and keys to Python.

A handler writes a command into a hidden text box, which the widget observes. That needs no
extension, so it works with every version of ipywidgets, and on Colab.
"""

from html import escape

from nbcuda.notebook.colours import ORANGE, PURPLE, RED, SKY
from nbcuda.notebook.displays.markup import CODE_FONT

_KEYS = {"ArrowRight": "step", "ArrowLeft": "back", "b": "barrier", "n": "pass"}
_KEYS |= {"ArrowDown": "later", "ArrowUp": "earlier", "Home": "start", "End": "end"}
_KEYS_HELP = "Keys here: → step · ← back · b barrier · n next pass · ↑ ↓ thread · Home · End"
# The random number makes a command that is given twice a change of the box's value.
_SEND = """
const root = this.closest(".nbcuda-debugger"), box = root.querySelector(".nbcuda-command input");
box.value = Math.random() + " " + command;
box.dispatchEvent(new Event("change", {bubbles: true}));
root.querySelector(".nbcuda-keys").focus({preventScroll: true});
"""
_CLICK = f"""
const command = event.target.closest("[data-do]")?.dataset.do;
if (command) {{ {_SEND} }}
"""
_KEY = f"""
const command = {_KEYS}[event.key];
if (command && !event.ctrlKey && !event.metaKey && !event.altKey) {{
  event.preventDefault();
  event.stopPropagation();
  {_SEND}
}}
"""
# JupyterLab would otherwise take the arrow keys, and letters such as b, for its own shortcuts.
_LOAD = 'this.closest(".nbcuda-debugger").dataset.lmSuppressShortcuts = true'
_STYLE = f"""
.nbcuda-debugger .widget-html-content {{ line-height: 1.4; color: var(--jp-ui-font-color1) }}
.nbcuda-debugger td {{ padding: 0 10px 0 0; vertical-align: top; overflow-wrap: anywhere }}
.nbcuda-debugger code, .nbcuda-source select, .nbcuda-grid, .nbcuda-why button {{ {CODE_FONT} }}
.nbcuda-source select {{ overflow: auto !important; font-size: 12px !important }}
.nbcuda-source option {{ min-width: max-content; padding: 0 4px !important; line-height: 1.4 }}
.nbcuda-keys:focus {{ outline: 2px solid {SKY} }}
.nbcuda-grid {{ display: grid; gap: 1px; justify-content: start; font-size: 9px }}
.nbcuda-grid > * {{ font: inherit; line-height: 15px; white-space: nowrap; text-align: center }}
.nbcuda-grid b {{ opacity: 0.7; text-align: right; padding-right: 3px; grid-column: 1 }}
.nbcuda-grid i {{ background: #8882; cursor: pointer; overflow: hidden; text-overflow: ellipsis }}
.nbcuda-grid .lit {{ color: #000 }}
.nbcuda-grid .off {{ background: #8885; color: transparent }}
.nbcuda-grid .wrong {{ background: {RED}; color: #fff }}
.nbcuda-grid .own {{ outline: 2px solid var(--jp-ui-font-color0, currentColor); z-index: 1 }}
.nbcuda-mark1 {{ background: {SKY} !important; color: #000 }}
.nbcuda-mark2 {{ background: {ORANGE} !important; color: #000 }}
.nbcuda-mark3 {{ background: {PURPLE} !important; color: #000 }}
.nbcuda-why button {{
  font-size: 11px; margin: 1px; cursor: pointer; color: inherit;
  background: #8882; border: 1px solid #8888; border-radius: 3px
}}
"""


def keys_html() -> str:
    """Returns the strip that takes the keys. It is never drawn again, so it keeps the focus."""
    style = f'<style onload="{escape(_LOAD)}">{_STYLE}</style>'
    attributes = f'class="nbcuda-keys" tabindex="0" role="application" onkeydown="{escape(_KEY)}"'
    return f"{style}<div {attributes}><small>{_KEYS_HELP}</small></div>"


def clickable(html: str) -> str:
    """Inside the result, a click on an element sends the command in its `data-do`."""
    return f'<div onclick="{escape(_CLICK)}">{html}</div>'


def boxed(html: str, colour: str) -> str:
    style = f"border-left: 3px solid {colour}; padding-left: 8px; margin: 4px 0"
    return f'<div style="{style}">{html}</div>'


def row_colours(list_class: str, colours: dict[int, str]) -> str:
    """Returns a style sheet that colours some rows of a list."""
    rules = (
        f".{list_class} option:nth-child({row + 1}) "
        f"{{ background: {colour}55; box-shadow: inset 4px 0 {colour} }}"
        for row, colour in colours.items()
    )
    return f"<style>{''.join(rules)}</style>"
